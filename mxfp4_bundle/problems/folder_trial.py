"""One call of a folder's problem, by the functions in its reference.py."""

import contextlib
import importlib
import inspect
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.shortage import shortage_behind
from mxfp4_bundle.problems.problem import SEED_STEP, Case, Site
from mxfp4_bundle.problems.size import Size, Value
from mxfp4_bundle.problems.trial import Mismatch, Trial, cloned

_LONGEST_MESSAGE = 1000


class ReferenceFailedError(UnjudgedError):
    """The problem's own code failed on this case. It may work on another."""


@contextlib.contextmanager
def _as_reference(site: Site) -> Iterator[None]:
    try:
        with site.referencing():
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [f" at {Path(f.filename).name}:{f.lineno}" for f in frames if _is_beside(f)]
        cause = (
            str(error) if isinstance(error, UnjudgedError) else f"{type(error).__name__}: {error}"
        )
        raise ReferenceFailedError(
            shortage_behind(error)
            or f"the problem's own code cannot run this case here{''.join(places[-1:])}: "
            f"{cause[:_LONGEST_MESSAGE]}; --reference FILE names a reference.py of your own"
        ) from None


def _is_beside(frame: traceback.FrameSummary) -> bool:
    return Path(frame.filename).parent == Path.cwd()


def reference_function(name: str, site: Site) -> Any:
    with _as_reference(site):
        return getattr(importlib.import_module("reference"), name)


@dataclass
class FolderTrial(Trial):
    params: dict[str, Value]
    seed: int
    site: Site
    author = "the problem's reference.py"

    def inputs(self) -> Any:
        """Made anew each time, since both the file and the reference may write to them."""
        generate = reference_function("generate_input", self.site)
        parameters = inspect.signature(generate).parameters.values()
        takes_seed = any(p.name == "seed" or p.kind == p.VAR_KEYWORD for p in parameters)
        with _as_reference(self.site):
            torch.manual_seed(self.seed)
            data = generate(**self.params, **({"seed": self.seed} if takes_seed else {}))
            return cloned(data)  # as the runner does

    def compare(self, output: Any, skip: torch.Tensor | None = None) -> Mismatch | None:
        if self.site.clean_room:
            return self.site.clean_room(Case(Size(self.params), self.seed), output)
        try:
            complaint = self._complaint_about(output)
        except ReferenceFailedError as error:
            # The output is to blame only if the check can judge the reference's own.
            solve, data = reference_function("ref_kernel", self.site), self.inputs()
            with _as_reference(self.site):
                expected = solve(data)
            self._complaint_about(expected)
            cause = str(error).partition(": ")[2].rpartition("; ")[0]
            text = f"the problem's check raised an error on what the call returned: {cause}"
            return Mismatch(text, is_of_form=True)
        return Mismatch(complaint[:_LONGEST_MESSAGE]) if complaint else None

    def varied(self, step: int) -> "FolderTrial":
        return replace(self, seed=self.seed + SEED_STEP * step)

    def _complaint_about(self, output: Any) -> str:
        check, data = reference_function("check_implementation", self.site), self.inputs()
        with _as_reference(self.site):
            answer = check(data, output)
            # Older problems return a message alone, which is empty if all is well.
            is_good, message = answer if isinstance(answer, tuple) else (not answer, answer)
            if isinstance(answer, bool):
                is_good, message = answer, ""
            return "" if is_good else str(message or "the problem's check refused the result")
