"""The project's own operations as a problem."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.ops.op import Op, OpSize
from mxfp4_bundle.ops.registry import GEMM, OPS, op_of_board, read_values
from mxfp4_bundle.problems.header import header_of
from mxfp4_bundle.problems.problem import Case, Entry, OnCallersStream, Problem, Site, Work

if TYPE_CHECKING:
    from mxfp4_bundle.problems.trial import Trial


@dataclass
class OpProblem(Problem):
    """A problem made of our ops: one for a submission, and any for a library."""

    op: Op = GEMM
    is_library: bool = False
    alias: str = ""  # what the project calls the leaderboard
    inputs_file: Path | None = None  # the user's own, for the case of their shape
    must_multiply = True

    @classmethod
    def for_file(cls, file: Path | str, named: Iterable[Any] = (), alias: str = "") -> "OpProblem":
        """A file's problem. Its op is that of the named cases, or else of the file's header."""
        text = Path(file).read_text("utf-8", "replace")
        sizes = [read_values(str(each))[0] for each in _listed(named)]
        op = next(iter(sizes), None) or op_of_board(header_of(text).get("leaderboard", "")) or GEMM
        return cls(op, "def mxfp4_mm" in text and "def custom_kernel" not in text, alias)

    def board_of(self, case: Case) -> str:
        return _op_of(case).board

    @property
    def tests(self) -> list[Case]:
        return self.cases(
            [self.op.size_in(self.inputs_file)] if self.inputs_file else self.op.seeds
        )

    @property
    def benchmarks(self) -> list[Case]:
        return self.cases(self.op.benchmark_seeds)

    def cases(self, named: Iterable[Any]) -> list[Case]:
        cases = []
        for op, values in (read_values(str(each)) for each in _listed(named)):
            if op.name != self.op.name and not self.is_library:
                raise InputError(f"a submission has one op, so not {self.op.name} and {op.name}")
            seed, size = values.pop("seed", None), op.size.of(values)
            if seed is not None and (type(seed) is not int or seed < 0):
                raise InputError(f"the seed must be a whole number, not {seed!r}")
            cases.append(Case(size, op.seeds.get(size, 0) if seed is None else seed))
        if not cases:  # or a run would pass by doing nothing
            raise InputError("no shapes were given")
        return list(dict.fromkeys(cases))

    def work(self, case: Case) -> Work:
        return _op_of(case).work(case.shape)

    def doubt_about(self, file: Path) -> Finding | None:
        board = header_of(file.read_text("utf-8", "replace")).get("leaderboard", self.op.board)
        if (op_of_board(board) or self.op).name == self.op.name and board.lower() in (
            self.op.board,
            self.alias.lower(),
        ):
            return None
        return Finding(
            "unsupported",
            f"the file's header names the leaderboard {board[:80]}, and it was given the inputs of "
            f"{self.op.board}; name that problem's folder with --task DIR",
        )

    def prepare(self, site: Site) -> None:
        here = Path(__file__).parent
        sys.path[:0] = [str(folder / "runner_modules") for folder in (here / self.op.name, here)]
        self.reference_entry(site)  # before the file can patch aiter

    def entry_of(self, module: ModuleType) -> Entry:
        """`custom_kernel`, or a library's calls adapted to the same arguments."""
        if hasattr(module, "custom_kernel") or not hasattr(module, "mxfp4_mm"):
            return super().entry_of(module)
        by_length = {len(op.arguments): op for op in OPS.values()}
        return OnCallersStream(lambda data: by_length[len(data)].call_library(module, data))

    def reference_entry(self, site: Site) -> Entry:
        return self.op.reference_entry(site)

    def trial(self, case: Case, site: Site) -> "Trial":
        if self.inputs_file:
            return self.op.trial_from(self.inputs_file, case, site)
        return _op_of(case).trial(case, site, self.is_library)

    def timing_trial(self, case: Case, site: Site) -> "Trial":
        return _op_of(case).timing_trial(case, site)


def _op_of(case: Case) -> Op:
    return OPS[cast(OpSize, case.shape).op]


def _listed(named: Any) -> Iterable[Any]:
    return [named] if isinstance(named, OpSize | str) else named
