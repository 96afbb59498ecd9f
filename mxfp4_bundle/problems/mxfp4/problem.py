"""The MXFP4 GEMM as a problem."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, cast

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.problems.header import header_of
from mxfp4_bundle.problems.mxfp4.shape import (
    BENCHMARK_SEEDS,
    BOARD,
    LEADERBOARD_SEEDS,
    Shape,
    distinct_shapes,
)
from mxfp4_bundle.problems.problem import Case, Entry, OnCallersStream, Problem, Site, Work

if TYPE_CHECKING:
    from mxfp4_bundle.problems.trial import Trial


@dataclass
class Gemm(Problem):
    alias: str = BOARD  # what the project calls the leaderboard
    operands_file: Path | None = None  # the user's own A and B, for the case of their shape
    board, is_one_product = BOARD, True

    @property
    def tests(self) -> list[Case]:
        if self.operands_file:
            from mxfp4_bundle.problems.mxfp4.operand_files import read_operands

            return self.cases([read_operands(self.operands_file).shape])
        return self.cases(LEADERBOARD_SEEDS)

    @property
    def benchmarks(self) -> list[Case]:
        return self.cases(BENCHMARK_SEEDS)

    def cases(self, named: Iterable[Shape | str]) -> list[Case]:
        return [Case(shape, LEADERBOARD_SEEDS.get(shape, 0)) for shape in distinct_shapes(named)]

    def work(self, case: Case) -> Work:
        """A, B with its scales, and C are each moved once."""
        shape = cast(Shape, case.shape)
        m, n, k = shape.m, shape.n, shape.k
        return Work(2 * m * k + n * k * 17 // 32 + 2 * m * n, 2 * m * n * k)

    def doubt_about(self, file: Path) -> Finding | None:
        board = header_of(file.read_text("utf-8", "replace")).get("leaderboard", BOARD)
        if board.lower() in (BOARD, self.alias.lower()):
            return None
        return Finding(
            "unsupported",
            f"the file's header names the leaderboard {board[:80]}, and it was given the inputs of "
            f"{BOARD}; name that problem's folder with --task DIR",
        )

    def prepare(self, site: Site) -> None:
        sys.path.insert(0, str(Path(__file__).with_name("runner_modules")))
        self.reference_entry(site)  # before the file can patch aiter

    def entry_of(self, module: ModuleType) -> Entry:
        """`custom_kernel`, or a library's `mxfp4_mm` adapted to the same arguments."""
        if hasattr(module, "mxfp4_mm") and not hasattr(module, "custom_kernel"):
            return OnCallersStream(lambda data: module.mxfp4_mm(data[0], data[3], data[4]))
        return super().entry_of(module)

    def reference_entry(self, site: Site) -> Entry:
        from mxfp4_bundle.problems.mxfp4 import references

        return references.aiter_on(site) or references.plain_torch

    def trial(self, case: Case, site: Site) -> "Trial":
        from mxfp4_bundle.mxfp4 import Operands
        from mxfp4_bundle.problems.mxfp4.operand_files import read_operands
        from mxfp4_bundle.problems.mxfp4.trial import GemmTrial

        if self.operands_file:
            operands = read_operands(self.operands_file, site.torch_device)
            return GemmTrial(operands, case.seed, site, is_relative=True)
        shape = cast(Shape, case.shape)
        return GemmTrial(Operands.generate(shape, case.seed, site.torch_device), case.seed, site)

    def timing_trial(self, case: Case, site: Site) -> "Trial":
        from mxfp4_bundle.problems.mxfp4.trial import BlankTrial

        return BlankTrial(cast(Shape, case.shape))
