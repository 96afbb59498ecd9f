"""Options of the commands that run a file."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.cli._options import SHAPE, Positive
from mxfp4_bundle.cli._project import (
    checked_shapes,
    declared_spans,
    projects_setting,
    scored_shapes,
)
from mxfp4_bundle.ops.problem import OpProblem
from mxfp4_bundle.options import FILE, Command, with_options
from mxfp4_bundle.options.emulation import emulation_options
from mxfp4_bundle.problems.folder import Folder
from mxfp4_bundle.problems.problem import Case, Problem

_POSITIVE = Positive(1e9)


shapes_option = click.option(
    "--shape",
    "shapes",
    type=SHAPE,
    multiple=True,
    help="A shape, or a range of M such as 1-64x4096x512. Repeat it for several.",
)
_CHILD = (
    click.option(
        "--timeout",
        type=_POSITIVE,
        metavar="SECONDS",
        help="For each case, without compiling.  [default: 240, and more for large shapes]",
    ),
    click.option(
        "--memory",
        "memory_gb",
        type=_POSITIVE,
        metavar="GB",
        help="For the file's processes.  [default: 12]",
    ),
    click.option("--show-output", is_flag=True, help="Pass what the file prints on to stderr."),
)
_PROBLEM = (
    shapes_option,
    click.option(
        "--task",
        type=click.Path(exists=True, path_type=Path),
        metavar="DIR",
        help="Take the problem from this GPU MODE problem folder.",
    ),
    click.option(
        "--case",
        "cases",
        metavar="KEY=VALUE,...",
        multiple=True,
        help="A case of --task, or of an op as in op=gemm,m=4,n=64,k=64. Repeat it for several.",
    ),
    click.option("--reference", type=FILE, help="Use this in place of --task's reference.py."),
)


def settings_options(command: Command) -> Command:
    """For a command that runs the file in a child process."""
    return emulation_options(with_options(command, _CHILD))


@dataclasses.dataclass(frozen=True)
class Selection:
    """A problem, and the cases of it that the user has named, if any."""

    problem: Problem
    named: list[Case]

    def tests(self, file: Path) -> list[Case]:
        if self.named or not isinstance(self.problem, OpProblem):
            return self.named or self.problem.tests
        return self.problem.cases(checked_shapes(file, self.problem.op))

    def benchmarks(self, file: Path) -> list[Case]:
        if self.named or not isinstance(self.problem, OpProblem):
            return self.named or self.problem.benchmarks
        return self.problem.cases(scored_shapes(file, self.problem.op))


def problem_options(command: Command) -> Command:
    """Passes them on as one `selection`."""

    @functools.wraps(command)
    def with_selection(
        shapes: Sequence[Span],
        task: Path | None,
        cases: Sequence[str],
        reference: Path | None,
        **options: Any,
    ) -> None:
        if task and shapes:
            raise click.UsageError("--shape is for the project's own ops; with --task, use --case")
        if reference and not task:
            raise click.UsageError("--reference needs --task DIR")
        sizes = [*cases, *(str(shape) for span in shapes for shape in span.samples)]
        if task:
            problem: Problem = Folder.read(task, reference)
        else:
            file = readable_file(options["file"])
            known = sizes or [str(span.shape) for span in declared_spans(file)]
            problem = OpProblem.for_file(file, known, projects_setting("leaderboard"))
        named = problem.cases(sizes) if sizes else []
        command(selection=Selection(problem, named), **options)

    return with_options(with_selection, _PROBLEM)
