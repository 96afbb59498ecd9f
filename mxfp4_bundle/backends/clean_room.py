"""Checks a result in a process that has never imported the file.

A problem's own reference shares its modules with the file, and some files patch those.
"""

import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from mxfp4_bundle.backends.probe import GpuInfo
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.isolation.limits import ChildLostError
from mxfp4_bundle.isolation.worker import Worker
from mxfp4_bundle.problems.problem import Case, Problem
from mxfp4_bundle.problems.trial import Mismatch


class CleanRoom:
    def __init__(self, problem: Problem, gpu: GpuInfo | None, settings: Settings) -> None:
        """It starts at once, before the file can change the environment."""
        settings = replace(settings, breakpoint=None)
        limits = replace(
            settings.limits_for(problem, ()), seconds=float("inf")
        )  # the caller has one
        self._worker = Worker(f"{__name__}:serve", problem, gpu, settings, limits=limits)
        self._ask(None)

    def __call__(self, case: Case, output: Any) -> Mismatch | None:
        try:
            torch.save(output, saved := io.BytesIO())
        except Exception:  # whatever the file's own type raises
            return Mismatch(f"returned {type(output).__name__}, not tensors", is_of_form=True)
        return self._ask((case, saved.getvalue()))

    def _ask(self, question: Any) -> Any:
        try:
            answer = self._worker.ask(question)
        except ChildLostError as lost:
            raise UnjudgedError(f"the problem's own check did not finish: {lost}") from None
        if isinstance(answer, list):
            raise UnjudgedError(*answer)
        return answer


def serve(problem: Problem, gpu: GpuInfo | None, settings: Settings) -> Callable[[Any], Any]:
    from mxfp4_bundle.backends.opening import open_backend

    backend = open_backend(problem, gpu, settings)

    def answer(question: tuple[Case, bytes] | None) -> Mismatch | list[str] | None:
        if question is None:
            return None
        try:
            output = torch.load(io.BytesIO(question[1]), weights_only=False)
            return problem.trial(question[0], backend).compare(output)
        except UnjudgedError as error:  # which would otherwise end this process
            return [str(error)]

    return answer
