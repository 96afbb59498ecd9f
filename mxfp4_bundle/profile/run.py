"""Asks a child process for profiles."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from mxfp4_bundle.backends.settings import Settings, prepare_emulator
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.isolation.worker import Worker
from mxfp4_bundle.ops.op import OpSize
from mxfp4_bundle.ops.problem import OpProblem
from mxfp4_bundle.problems.problem import Case, Problem
from mxfp4_bundle.profile.results import CaseProfile, Profile
from mxfp4_bundle.timing import replay
from mxfp4_bundle.timing.parameters import load_parameters
from mxfp4_bundle.timing.timers import TIMERS, Timer

Detail = Literal["times", "lines", "assembly", "replays"]  # what each launch comes with


class Question(NamedTuple):
    path: Path
    case: Case

    def __str__(self) -> str:
        return str(self.case)


class Profiler(Worker):
    """One child process that profiles file after file, since torch is slow to import."""

    def __init__(
        self,
        problem: Problem,
        cases: Iterable[Case],
        settings: Settings,
        timer: Timer = "ranked",
        detail: Detail = "times",
        deadline: float = math.inf,
    ) -> None:
        self.ran_on = prepare_emulator(replace(settings, checks=True))
        replay.library()
        load_parameters()
        super().__init__(
            "mxfp4_bundle.profile.server:Server",
            *(problem, settings, timer, detail),
            limits=replace(settings.limits_for(problem, cases), deadline=deadline),
            show_output=settings.show_output,
        )


def profile(
    file: Path | str,
    shapes: Sequence[OpSize | str] | None = None,
    *,
    settings: Settings | None = None,
    timer: Timer = "ranked",
) -> Profile:
    """Count and estimate a file's calls. This runs the file's code, and does not check results."""
    if timer not in TIMERS:
        raise InputError(f"the timer must be {', '.join(TIMERS)}, not {timer!r}")
    problem = OpProblem.for_file(readable_file(file), shapes or ())
    cases = problem.benchmarks if shapes is None else problem.cases(shapes)
    return profile_cases(file, problem, cases, settings or Settings(), timer)


def profile_cases(
    file: Path | str,
    problem: Problem,
    cases: Sequence[Case],
    settings: Settings,
    timer: Timer = "ranked",
    detail: Detail = "lines",
) -> Profile:
    path = readable_file(file)
    doubt = problem.doubt_about(path)

    def failed(question: Question, finding: Finding) -> CaseProfile:
        return CaseProfile(question.case.shape, None, findings=[finding])

    with Profiler(problem, cases, settings, timer, detail) as profiler:
        profiles = [
            replace(each, findings=[doubt]) if doubt and each.findings else each
            for each in profiler.answers(
                (Question(path, case) for case in cases), failed, stops_at_hang=False
            )
        ]
    works = map(problem.work, cases)
    profiles = [
        replace(each, work=work, timer=timer) for each, work in zip(profiles, works, strict=True)
    ]
    return Profile(str(file), profiler.ran_on, profiles, timer)
