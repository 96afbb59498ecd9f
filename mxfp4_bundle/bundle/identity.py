"""Names each kernel by what it is made of, so that a measurement can be tied to its code."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.bundle.plan import Plan, Sources
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.bundle.variants import Choice, Value
from mxfp4_bundle.ops.op import OpSize

_COMMENT = re.compile(r"^# kernel (\S+) (\{.*\})[ \t\r]*$", re.MULTILINE)


@dataclass(frozen=True)
class KernelIdentity:
    variant: str
    params: dict[str, Value] = field(hash=False)
    id: str
    calls: int = field(default=1, compare=False)  # in a step of the model


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def kernel_id(choice: Choice, target: str = "leaderboard") -> str:
    """Changes with the target, the shape, the body, the flags or any source that it pulls in."""
    plan = Plan.for_choice(choice)
    body = [line.text for line in plan.hip_lines + plan.python_lines]
    files = Sources(choice.variant.project, [plan]).files
    return digest(
        target, choice.label, body, plan.flags, files, choice.needs.workspace, choice.needs.counters
    )


def identity_comment(choice: Choice, target: str, calls: int) -> str:
    fields = {
        "variant": choice.variant.name,
        "params": choice.params,
        "id": kernel_id(choice, target),
    }
    return (
        f"# kernel {choice.label} {json.dumps(fields | ({'calls': calls} if calls != 1 else {}))}"
    )


def kernels_in(text: str) -> dict[OpSize, KernelIdentity]:
    """The kernels that a bundle declares. A range of M stands under both of its ends."""
    return {end: kernel for span, kernel in _declarations(text) for end in span.ends}


def spans_in(text: str) -> dict[Span, KernelIdentity]:
    return dict(_declarations(text))


def shapes_in(text: str) -> list[OpSize]:
    """The shapes that a bundle declares, with both ends of each range."""
    return list(kernels_in(text))


def _declarations(text: str) -> Iterator[tuple[Span, KernelIdentity]]:
    for label, record in _COMMENT.findall(text):
        try:
            span = Span.parse(label)
            fields = json.loads(record)
        except (InputError, ValueError, RecursionError):
            continue  # someone else's comment that happens to start alike
        match fields:
            case {"variant": str(variant), "params": dict(params), "id": str(identifier)}:
                calls = fields["calls"] if type(fields.get("calls")) is int else 1
                yield span, KernelIdentity(variant, params, identifier, calls)
