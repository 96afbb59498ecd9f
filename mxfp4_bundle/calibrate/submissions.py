"""Times that people measured on the leaderboard, with the files that they measured."""

import statistics
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base import progress
from mxfp4_bundle.base.document import unknown
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.base.tables import read_table
from mxfp4_bundle.calibrate.observations import Observation
from mxfp4_bundle.ops.op import OpSize
from mxfp4_bundle.ops.problem import OpProblem
from mxfp4_bundle.ops.registry import GEMM
from mxfp4_bundle.profile import profile_cases
from mxfp4_bundle.timing.timers import Timer

Time = tuple[OpSize, Timer, float]
_MODES: dict[str, Timer] = {"ranked": "ranked", "benchmark": "benchmark"}


def read_times(path: Path) -> dict[Path, list[Time]]:
    """Reads a table of file, m, n, k, mode and measured_us. The files lie beside it."""
    times: dict[Path, list[tuple[OpSize, Timer, float]]] = defaultdict(list)
    for row in read_table(path, ("file", "m", "n", "k", "mode", "measured_us")):
        sizes, us = list(map(row.integer, "mnk")), row.number("measured_us")
        if (timer := _MODES.get(row.text("mode").lower())) is None:
            raise row.error(unknown("mode", row.text("mode"), _MODES))
        if not 0 < us < 1e9:
            raise row.error(f"{us} is no time")
        try:
            times[readable_file(path.parent / row.text("file"))].append(
                (GEMM.size(*sizes), timer, us)
            )
        except InputError as error:
            raise row.error(error) from None
    return dict(times)


def samples_of(file: Path, times: list[Time], settings: Settings) -> list[Observation]:
    """Runs the file. A time whose case gets no estimate is left out.

    A file's name begins with its author's and an underscore.
    """
    progress.tell(f"emulating {file.name}")
    cases = OpProblem().cases([shape for shape, _, _ in times])
    profiles = {
        c.shape: c
        for c in profile_cases(file, OpProblem(), cases, settings, detail="replays").cases
    }
    author = file.name.partition("_")[0]
    return [
        Observation(
            us, timer, tuple(each.replay for each in case.launches), author, shape.batch, case.torch
        )
        for shape, timer, us in times
        if (case := profiles[shape]).estimated_us
    ]


def distinct(observations: list[Observation]) -> list[Observation]:
    """Versions of a file often run the same code. It counts once, at its median time."""
    alike = defaultdict(list)
    for observation in observations:
        alike[
            observation.timer, observation.torch, *(r.fingerprint for r in observation.replays)
        ].append(observation)
    return [
        replace(group[0], measured_us=statistics.median(each.measured_us for each in group))
        for group in alike.values()
    ]
