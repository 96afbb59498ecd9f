"""Estimates of variants' choices. Each is kept on disk, so a search resumes where it stopped."""

import dataclasses
import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.cache import entry, tree_digest
from mxfp4_bundle.base.files import write_atomically
from mxfp4_bundle.bundle import kernel_id, render_draft
from mxfp4_bundle.bundle.config import Config
from mxfp4_bundle.bundle.variants import Catalog, Choice
from mxfp4_bundle.isolation.process import ChildLostError
from mxfp4_bundle.profile.run import Profiler
from mxfp4_bundle.timing import parameters
from mxfp4_bundle.toolchain.hip_command import toolchain_key

_BUILD_FAILED = re.compile(r"RuntimeError: Error building extension '\w+': ")


@dataclass(frozen=True)
class Estimate:
    us: float | None  # None if there is a problem
    instructions: int = 0
    problem: str = ""


@functools.cache
def _model_key() -> list[object]:
    model = tree_digest(Path(parameters.__file__).parent, (".py", ".cpp"))
    return [model, parameters.load_parameters(), toolchain_key()]


def _file_for(choice: Choice) -> Path:
    return entry("estimate", [kernel_id(choice), *_model_key()]).with_suffix(".json")


def known_estimate(choice: Choice) -> Estimate | None:
    try:
        return Estimate(**json.loads(_file_for(choice).read_text()))
    except (OSError, ValueError, TypeError):
        return None


def estimate(profiler: Profiler, choice: Choice) -> Estimate:
    """Raises ChildLostError if the candidate kills the child, or time runs out."""
    if known := known_estimate(choice):
        return known
    path = profiler.folder / f"candidate_{kernel_id(choice)}.py"
    config = Config.from_choices(Catalog(choice.variant.project.folder), [choice])
    path.write_text(render_draft(config), encoding="utf-8")
    case = profiler.profile(path, choice.shape)
    if case.estimated_us is None:
        finding = case.findings[0]
        cause = _BUILD_FAILED.sub("", finding.message.splitlines()[0])
        result = Estimate(None, problem=f"{finding.kind}: {cause[:200]}")
    elif any(launch.spills for launch in case.launches):
        result = Estimate(None, problem="it spills registers")
    else:
        result = Estimate(case.estimated_us, case.instructions)
    # What is missing on this machine today may be installed tomorrow.
    if not result.problem.startswith("unsupported"):
        write_atomically(_file_for(choice), json.dumps(dataclasses.asdict(result)))
    return result


def estimates_for(choices: list[Choice]) -> dict[Choice, float]:
    """Estimated microseconds, for those choices that can be run."""
    found = {}
    if not choices:
        return {}
    with Profiler([choice.shape for choice in choices], Settings()) as profiler:
        for choice in choices:
            try:
                if us := estimate(profiler, choice).us:
                    found[choice] = us
            except ChildLostError:
                continue
    return found
