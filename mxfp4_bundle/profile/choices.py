"""Estimates of variants' choices. Each is kept on disk, so a search resumes where it stopped."""

import contextlib
import dataclasses
import functools
import json
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base import aiter_tables
from mxfp4_bundle.base.cache import cached, entry, tree_digest
from mxfp4_bundle.base.manifest import is_intact
from mxfp4_bundle.base.scratch import scratch_folder
from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import Config
from mxfp4_bundle.bundle.variants import Catalog, Choice
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.isolation.limits import ChildLostError
from mxfp4_bundle.profile.run import Profiler, Question
from mxfp4_bundle.timing import parameters
from mxfp4_bundle.timing.timers import Timer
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
    code = tree_digest(Path(__file__).parents[1], _CODE)
    return [code, versions, parameters.load_parameters(), toolchain_key()]


@functools.cache
def _aiter_key(checkout: Path | None) -> list[object]:
    """Which of AMD's kernels a variant that calls aiter gets."""
    folders = str(checkout or ""), os.environ.get(aiter_kernels.FOLDER_VARIABLE)
    trees = [tree_digest(Path(each), (".py", ".json", ".csv", ".co")) for each in folders if each]
    return [trees, *(table.read_bytes() for table in aiter_tables.tuned_tables(checkout))]


def timer_of(config: Config) -> Timer:
    """An engine queues its launches, so a library's kernels count without a harness's floor."""
    return "kernel" if config.target == "library" else "ranked"


def _mean(times: list[float]) -> float:
    return math.prod(times) ** (1 / len(times))


class Estimator:
    """Of choices as a project would ship them."""

    def __init__(
        self, config: Config, settings: Settings, profiler: Profiler, folder: Path
    ) -> None:
        self._config, self._settings = config, settings
        self._profiler, self._folder = profiler, folder

    def estimate(self, choice: Choice) -> Estimate:
        """Over several M of a range. Raises ChildLostError if the child dies or time runs out."""
        text = render_draft(self._config.with_only([choice]), self._config.target)
        key = [text, self._settings.max_instructions, *_model_key()]
        key += _aiter_key(self._settings.aiter) if "aiter" in text else []
        if is_intact(known := entry("estimate", key)):
            return Estimate(**json.loads((known / _FILE).read_text()))
        path = self._folder / f"candidate_{known.name}.py"
        path.write_text(text, encoding="utf-8")
        samples = self._config.with_only([choice]).problem.cases(choice.span.samples)
        cases = [self._profiler.ask(Question(path, case)) for case in samples]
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
            cached("estimate", key, save)
        return result


@contextlib.contextmanager
def estimator_for(
    config: Config, choices: Iterable[Choice], settings: Settings, deadline: float = math.inf
) -> Iterator[Estimator]:
    """It can estimate any choice for the shapes of these."""
    problem = config.with_only(choices := list(choices)).problem
    cases = problem.cases([choice.shape for choice in choices])
    with (
        scratch_folder() as folder,
        Profiler(problem, cases, settings, timer_of(config), deadline=deadline) as profiler,
    ):
        yield Estimator(config, settings, profiler, folder)


def estimates_for(choices: list[Choice]) -> dict[Choice, float]:
    """Estimated microseconds, for those choices that can be run."""
    found = {}
    for op in dict.fromkeys(choice.variant.op for choice in choices):
        own = [choice for choice in choices if choice.variant.op is op]
        config = Config.from_choices(Catalog(own[0].variant.project.folder), own)
        with estimator_for(config, own, Settings()) as estimator:
            for choice in own:
                with contextlib.suppress(ChildLostError):
                    if us := estimator.estimate(choice).us:
                        found[choice] = us
    return found
