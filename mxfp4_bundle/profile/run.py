"""Asks a child process for profiles, and keeps the estimates of variants' choices."""

import math
import os
import pickle
import tempfile
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from mxfp4_bundle.backends.settings import Settings, prepare_emulator
from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.isolation.process import ChildLostError, deferred, run_in_child
from mxfp4_bundle.problems.mxfp4.shape import BENCHMARK_SEEDS, Shape, distinct_shapes
from mxfp4_bundle.profile.results import CaseProfile, Profile
from mxfp4_bundle.timing import replay
from mxfp4_bundle.timing.parameters import load_parameters


class Profiler:
    """One child process that profiles file after file, since torch is slow to import."""

    def __init__(
        self,
        shapes: Iterable[Shape],
        settings: Settings,
        in_detail: bool = False,
        deadline: float = math.inf,
    ) -> None:
        self.ran_on = prepare_emulator()
        replay.library()
        load_parameters()
        self._settings, self._in_detail = settings, in_detail
        self._limits = replace(settings.limits_for(shapes), deadline=deadline)
        self._scratch = tempfile.TemporaryDirectory(prefix="mxfp4-")
        self.folder = Path(self._scratch.name)
        self._answers: Generator[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()
        self._scratch.cleanup()

    def profile(self, path: Path, shape: Shape) -> CaseProfile:
        """Raises ChildLostError if the child dies; the next call starts another."""
        if self._answers is None:
            requests = Path(tempfile.mkdtemp(dir=self.folder), "requests")
            os.mkfifo(requests)
            self._requests = os.open(requests, os.O_RDWR)  # does not wait for a reader
            task = deferred(
                "mxfp4_bundle.profile.emulated:serve", requests, self._settings, self._in_detail
            )
            self._answers = run_in_child(task, self._limits, self._settings.show_output)
        os.write(self._requests, pickle.dumps((path, shape)))
        try:
            return next(self._answers)
        except BaseException:
            self._stop()
            raise

    def _stop(self) -> None:
        if self._answers is not None:
            self._answers.close()
            os.close(self._requests)
            self._answers = None


def profile(
    file: Path | str,
    shapes: Sequence[Shape | str] = tuple(BENCHMARK_SEEDS),
    *,
    settings: Settings | None = None,
) -> Profile:
    """Count and estimate a file's calls. This runs the file's code, and does not check results."""
    path, distinct, cases = readable_file(file), distinct_shapes(shapes), []
    with Profiler(distinct, settings or Settings(), in_detail=True) as profiler:
        for shape in distinct:
            try:
                cases.append(profiler.profile(path, shape))
            except ChildLostError as lost:
                cases.append(CaseProfile(shape, None, findings=[lost.finding]))
    return Profile(str(file), profiler.ran_on, cases)
