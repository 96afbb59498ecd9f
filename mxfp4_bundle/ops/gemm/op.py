"""The MXFP4 GEMM as an op."""

from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, cast

from mxfp4_bundle.ops.formulas import MXFP4_BYTES
from mxfp4_bundle.ops.gemm import cost, needs
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.ops.gemm.signature import gemm_tensors
from mxfp4_bundle.ops.op import Contest, Op
from mxfp4_bundle.problems.problem import Case, Entry, Site, Work
from mxfp4_bundle.problems.size import Value

if TYPE_CHECKING:
    from mxfp4_bundle.problems.trial import Trial


class Gemm(Op):
    size, board = Shape, "amd-mxfp4-mm"
    test_seeds: ClassVar = {
        Shape(8, 2112, 7168): 124,
        Shape(16, 3072, 1536): 6635,
        Shape(64, 3072, 1536): 45,
        Shape(256, 2880, 512): 78,
    }
    benchmark_seeds: ClassVar = {
        Shape(4, 2880, 512): 4565,
        Shape(16, 2112, 7168): 15,
        Shape(32, 4096, 512): 457,
        Shape(32, 2880, 512): 54,
        Shape(64, 7168, 2048): 687,
        Shape(256, 3072, 1536): 7856,
    }
    arguments = ("A", "B", "B_q", "B_shuffle", "B_scale_sh")
    header, namespace = "blocks/problem.hpp", "mxfp4"
    python_parameters = "a, b_shuffle, b_scale_sh, out=None, bias=None"
    # aiter gets some shapes wrong, so it needs the generic kernel behind it.
    fallbacks: ClassVar = {"generic": ("generic",), "aiter": ("aiter_stock", "generic")}
    call, library_sources = "mxfp4_mm", ("as_bf16.hip",)
    formulas: ClassVar = {name: getattr(m, name) for m in (cost, needs) for name in m.__all__}

    def dims(self, size: Shape, is_range: bool) -> str:
        flag = ", /*RuntimeRows=*/true" * is_range
        return f"mxfp4::Dims</*M=*/{size.m}, /*N=*/{size.n}, /*K=*/{size.k}{flag}>"

    def size_of_spec(self, spec: Mapping[str, Value]) -> Shape | None:
        return Shape.of({key: spec[key] for key in "mnk"}) if spec.keys() >= {*"mnk"} else None

    def work(self, size: Shape) -> Work:
        """The bytes and FLOPs, if each tensor is moved once, without the scales' padding."""
        a, _, _, c = (each.bytes for each in gemm_tensors(*size.key))
        return Work(a + round(size.n * size.k * MXFP4_BYTES) + c, 2 * size.m * size.n * size.k)

    def contest(self, size: Shape, checkout: Path | None) -> Contest:
        from mxfp4_bundle.ops.gemm import engines

        return engines.contest(size, checkout)

    def trial(self, case: Case, site: Site, is_library: bool) -> "Trial":
        from mxfp4_bundle.ops.gemm.trial import GemmTrial, Operands

        operands = Operands.generate(cast(Shape, case.shape), case.seed, site.torch_device)
        return GemmTrial(operands, case.seed, site)

    def timing_trial(self, case: Case, site: Site) -> "Trial":
        from mxfp4_bundle.ops.gemm.trial import BlankTrial

        return BlankTrial(cast(Shape, case.shape))

    def reference_entry(self, site: Site | None) -> Entry:
        from mxfp4_bundle.ops.gemm import references

        return (site and references.aiter_on(site)) or references.plain_torch

    def call_library(self, library: ModuleType, data: Any) -> Any:
        return library.mxfp4_mm(data[0], data[3], data[4])

    def size_in(self, inputs: Path) -> Shape:
        from mxfp4_bundle.ops.gemm.operand_files import read_operands

        return read_operands(inputs).shape

    def trial_from(self, inputs: Path, case: Case, site: Site) -> "Trial":
        from mxfp4_bundle.ops.gemm.operand_files import read_operands
        from mxfp4_bundle.ops.gemm.trial import GemmTrial

        operands = read_operands(inputs, site.torch_device)
        return GemmTrial(operands, case.seed, site, is_relative=True)
