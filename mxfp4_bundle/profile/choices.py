"""Estimates of variants' choices. Each is kept on disk, so a search resumes where it stopped."""

import contextlib
import dataclasses
import functools
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.cache import cached, entry, tree_digest
from mxfp4_bundle.base.files import DATA_DIR
from mxfp4_bundle.base.scratch import scratch_folder
from mxfp4_bundle.base.seal import is_intact
from mxfp4_bundle.bundle import kernel_id, render_draft
from mxfp4_bundle.bundle.config import Config
from mxfp4_bundle.bundle.variants import Catalog, Choice
from mxfp4_bundle.isolation.limits import ChildLostError
from mxfp4_bundle.problems.mxfp4.problem import Gemm
from mxfp4_bundle.profile.run import Profiler, Question
from mxfp4_bundle.timing import parameters
from mxfp4_bundle.toolchain.hip_command import toolchain_key

_FILE = "estimate.json"
_CODE = (".py", ".j2", ".c", ".cpp", ".h", ".hpp")
_PACKAGES = ("torch", "triton", "flydsl", "amd-aiter")  # which generate or hold some kernels


@dataclass(frozen=True)
class Estimate:
    us: float | None  # None if there is a problem
    instructions: int = 0
    problem: str = ""
    busy_us: float = 0  # which tells apart those that sit on the timer's floor


@functools.cache
def _model_key() -> list[object]:
    """All that an estimate depends on, apart from the kernel itself."""
    from importlib import metadata

    versions = [each.version for name in _PACKAGES for each in metadata.distributions(name=name)]
    code = [
        tree_digest(each, _CODE) for each in (Path(__file__).parents[1], DATA_DIR / "templates")
    ]
    return [*code, versions, parameters.load_parameters(), toolchain_key()]


def known_estimate(choice: Choice) -> Estimate | None:
    folder = entry("estimate", [kernel_id(choice), *_model_key()])
    return Estimate(**json.loads((folder / _FILE).read_text())) if is_intact(folder) else None


def _mean(times: list[float]) -> float:
    return math.prod(times) ** (1 / len(times))


class Estimator:
    def __init__(self, profiler: Profiler, folder: Path) -> None:
        self._profiler, self._folder = profiler, folder

    def estimate(self, choice: Choice) -> Estimate:
        """Over several M of a range. Raises ChildLostError if the child dies or time runs out."""
        if known := known_estimate(choice):
            return known
        path = self._folder / f"candidate_{kernel_id(choice)}.py"
        config = Config.from_choices(Catalog(choice.variant.project.folder), [choice])
        path.write_text(render_draft(config), encoding="utf-8")
        cases = [self._profiler.ask(Question(path, c)) for c in Gemm().cases(choice.span.samples)]
        case = next((case for case in cases if case.estimated_us is None), cases[-1])
        if case.estimated_us is None:
            finding = case.findings[0]
            cause = finding.message.removeprefix("the build failed:\n").splitlines()[0]
            result = Estimate(None, problem=f"{finding.kind}: {cause[:200]}")
        elif any(launch.spills for launch in case.launches):
            result = Estimate(None, problem="it spills registers")
        else:
            us, busy_us = (
                _mean([c.estimated_us or 0 for c in cases]),
                _mean([c.busy_us for c in cases]),
            )
            result = Estimate(us, case.instructions, busy_us=busy_us)

        def save(folder: Path) -> None:
            (folder / _FILE).write_text(json.dumps(dataclasses.asdict(result)))

        # What this machine lacks today, it may have tomorrow.
        if all(finding.kind != "unsupported" for finding in case.findings):
            cached("estimate", [kernel_id(choice), *_model_key()], save)
        return result


@contextlib.contextmanager
def estimator_for(
    choices: Iterable[Choice], settings: Settings, deadline: float = math.inf
) -> Iterator[Estimator]:
    """It can estimate any choice for the shapes of these."""
    cases = Gemm().cases([choice.shape for choice in choices])
    with (
        scratch_folder() as folder,
        Profiler(Gemm(), cases, settings, deadline=deadline) as profiler,
    ):
        yield Estimator(profiler, folder)


def estimates_for(choices: list[Choice]) -> dict[Choice, float]:
    """Estimated microseconds, for those choices that can be run."""
    found = {}
    if not choices:
        return {}
    with estimator_for(choices, Settings()) as estimator:
        for choice in choices:
            with contextlib.suppress(ChildLostError):
                if us := estimator.estimate(choice).us:
                    found[choice] = us
    return found
