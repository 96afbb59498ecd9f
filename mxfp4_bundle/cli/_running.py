"""Options of the commands that run a file."""

import dataclasses
import functools
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from mxfp4_bundle.base.document import unknown
from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.base.findings import ACCEPTABLE, Acceptance
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.cli._options import FILE, SHAPE, Positive
from mxfp4_bundle.cli._project import (
    checked_shapes,
    declared_spans,
    projects_setting,
    scored_shapes,
)
from mxfp4_bundle.ops.problem import OpProblem
from mxfp4_bundle.problems.folder import Folder
from mxfp4_bundle.problems.problem import Case, Problem

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

_POSITIVE = Positive(1e9)


def _acceptances(ctx: click.Context, param: Any, texts: Sequence[str]) -> tuple[Acceptance, ...]:
    accepted = []
    for text in texts:
        kind, _, where = text.strip().partition("@")
        if kind not in ACCEPTABLE:
            raise click.BadParameter(unknown("kind to accept", kind, ACCEPTABLE))
        if not where:
            raise click.BadParameter(f"name the line too, as in {kind}@submission.py:41")
        accepted.append(Acceptance(kind, where.removeprefix("./")))
    return tuple(accepted)


shapes_option = click.option(
    "--shape",
    "shapes",
    type=SHAPE,
    multiple=True,
    help="A shape, or a range of M such as 1-64x4096x512. Repeat it for several.",
)
accept_option = click.option(
    "--accept",
    "accepted",
    metavar="KIND@FILE:LINE",
    multiple=True,
    callback=_acceptances,
    help="Show this finding, but do not count it. Repeat it for several.",
)
_QUICK = click.option(
    "--quick",
    is_flag=True,
    help="Run only one configuration of each autotuned kernel. A GPU runs them all.",
)
_CHECKS = click.option(
    "--checks",
    type=click.Choice(["all", "none"]),
    default="all",
    show_default=True,
    callback=lambda ctx, param, value: value == "all",
    help="none is faster, and judges only results and bounds.",
)
_EMULATION = (
    click.option(
        "--aiter",
        type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
        help="A checkout of ROCm/aiter, whose Python and code objects are then used.",
    ),
    click.option(
        "--compiler",
        help="The clang to compile HIP with.  [default: ROCm's, else zig's with the runner's LLVM]",
    ),
    click.option(
        "--max-instructions",
        type=click.IntRange(1, 2**62),
        help="A kernel hangs after this many with no wave ending.  [default: 20000000]",
    ),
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


def with_options(command: Command, options: Sequence[Decorator]) -> Command:
    return functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def checks_options(command: Command) -> Command:
    return with_options(command, (_CHECKS, _QUICK))


def emulation_options(command: Command) -> Command:
    """Passes all of the command's options that are fields of `Settings` on as one `settings`."""

    @functools.wraps(command)
    def with_settings(compiler: str | None, **options: Any) -> None:
        from mxfp4_bundle.backends.settings import Settings

        if compiler:  # by the environment, to reach the stand-in hipcc too
            found = shutil.which(compiler) or (compiler if os.path.exists(compiler) else None)
            os.environ["MXFP4_BUNDLE_COMPILER"] = os.path.abspath(found) if found else compiler
        given = {
            field.name: options.pop(field.name, None) for field in dataclasses.fields(Settings)
        }
        command(settings=Settings(**{k: v for k, v in given.items() if v is not None}), **options)

    return with_options(with_settings, _EMULATION)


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
