"""Mixture of experts as an op."""

from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, cast

from mxfp4_bundle.ops.formulas import MXFP4_BYTES
from mxfp4_bundle.ops.moe import cost, needs
from mxfp4_bundle.ops.moe.shape import MoeShape
from mxfp4_bundle.ops.op import Contest, Op, Rival
from mxfp4_bundle.problems.problem import Case, Entry, Site, Work
from mxfp4_bundle.problems.size import Value

if TYPE_CHECKING:
    from mxfp4_bundle.problems.trial import Trial

_SPEC = ("bs", "dhidden", "dexpert", "nroutedexperts", "nexpertspertoken", "nsharedexperts")


def _shape(
    tokens: int, hidden: int, width: int, routed: int, slots: int = 8, shared: int = 1
) -> MoeShape:
    """The leaderboard counts the shared experts apart."""
    return MoeShape(tokens, hidden, width, routed + shared, slots + shared, shared=shared)


class Moe(Op):
    size, board = MoeShape, "amd-moe-mxfp4"
    test_seeds: ClassVar = {
        _shape(8, 4096, 1024, 256): 9371,
        _shape(32, 7168, 2048, 32): 2291,
        _shape(128, 4096, 1536, 64, slots=6): 81934,
    }
    benchmark_seeds: ClassVar = {
        _shape(16, 7168, 256, 256): 9371,
        _shape(128, 7168, 256, 256): 2291,
        _shape(512, 7168, 256, 256): 81934,
        _shape(16, 7168, 512, 32): 2291,
        _shape(128, 7168, 512, 32): 81934,
        _shape(512, 7168, 512, 32): 81934,
        _shape(512, 7168, 2048, 32): 81934,
    }
    arguments = (
        "hidden_states",
        *(
            f"{matrix}_weight{kind}"
            for kind in ("", "_scale", "_shuffled", "_scale_shuffled")
            for matrix in ("gate_up", "down")
        ),
        *("topk_weights", "topk_ids", "config"),
    )
    header, namespace, call = "moe/problem.hpp", "mxfp4::moe", "mxfp4_moe"
    first_cut, worth_a_kernel = 1, 1.05  # most of a model's step is spent here
    fallbacks: ClassVar = {"generic": ("moe_generic",)}
    formulas: ClassVar = {name: getattr(m, name) for m in (cost, needs) for name in m.__all__}

    def dims(self, size: MoeShape, is_range: bool) -> str:
        names = "Tokens", "Hidden", "Intermediate", "Experts", "TopK"
        values = (f"/*{name}=*/{value}" for name, value in zip(names, size.dimensions, strict=True))
        return f"mxfp4::moe::Dims<{', '.join(values)}>"

    def size_of_spec(self, spec: Mapping[str, Value]) -> MoeShape | None:
        values: list[Any] = [spec.get(key) for key in _SPEC]
        return _shape(*values) if all(type(value) is int for value in values) else None

    def work(self, size: MoeShape) -> Work:
        """The bytes and FLOPs of the experts that uniform routing is expected to hit."""
        each = 3 * size.hidden * size.intermediate
        hit = cost.tiles_of(size.tokens, size.experts, size.top_k, size.shared, size.tokens)
        moved = round(hit * each * MXFP4_BYTES) + 4 * size.tokens * size.hidden
        return Work(moved, 2 * size.tokens * size.top_k * each)

    def contest(self, size: MoeShape, checkout: Path | None) -> Contest:
        """aiter's kernel, which both engines call. Its time is known only from AMD's tables."""
        from mxfp4_bundle.ops.moe.tables import measured_us

        us = measured_us(checkout, size) if checkout else None
        engines = "vLLM", "SGLang", "aiter"
        return Contest([Rival(name, "fused_moe", "", us, "", not checkout) for name in engines])

    def trial(self, case: Case, site: Site, is_library: bool) -> "Trial":
        from mxfp4_bundle.ops.moe.trial import MoeTrial

        shape = cast(MoeShape, case.shape)
        return MoeTrial.generate(shape, case.seed, site.torch_device, is_library)

    def timing_trial(self, case: Case, site: Site) -> "Trial":
        from mxfp4_bundle.ops.moe.trial import BlankTrial

        return BlankTrial(cast(MoeShape, case.shape), case.seed)

    def reference_entry(self, site: Site | None) -> Entry:
        from mxfp4_bundle.ops.moe.reference import boards_reference

        return boards_reference

    def call_library(self, library: ModuleType, data: Any) -> Any:
        x, *_, w13, w2, w13_scale, w2_scale, weights, ids, config = data
        options = {name: config[name] for name in ("activation", "inputs")}
        return library.mxfp4_moe(x, w13, w13_scale, w2, w2_scale, weights, ids, **options)
