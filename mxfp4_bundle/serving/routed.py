"""A block's routed experts, and the sizes in which an engine hands them to the library."""

from typing import NamedTuple

from mxfp4_bundle.base.numbers import round_up
from mxfp4_bundle.serving.families import Family
from mxfp4_bundle.serving.projections import Shard
from mxfp4_bundle.serving.schemes import EXPERTS, Module


class _Method(NamedTuple):
    inputs: str
    hidden: int  # is padded to a multiple of this
    intermediate: int


# By engine, and by the method as `Schemes.method_of_experts` names it.
_METHODS = {
    ("vLLM", "quark"): _Method("mxfp4", 256, 128),
    ("vLLM", "quark, weights only"): _Method("bf16", 256, 256),
    ("vLLM", "mxfp4"): _Method("bf16", 128, 128),
    ("vLLM", "fp8"): _Method("mxfp8", 128, 128),
    ("SGLang", "quark"): _Method("mxfp4", 1, 256),
    ("SGLang", "mxfp4"): _Method("bf16", 256, 256),
    ("SGLang", "compressed-tensors"): _Method("bf16", 256, 256),
    ("SGLang", "fp8"): _Method("mxfp8", 1, 128),
}
_ACTIVATIONS = {"silu": "silu", "swish": "silu", "situ": "situ"}


class Experts(NamedTuple):
    name: str
    parts: tuple[str, ...]  # of each expert, in the checkpoint
    hidden: int
    intermediate: int
    experts: int
    top_k: int
    activation: str  # empty if the library has none like it
    inputs: str = "mxfp4"
    shared: int = 0

    @classmethod
    def of(cls, family: Family, gpu: Shard, ep: int) -> "Experts":
        """A GPU's experts before any padding. `gpu` divides each, and `ep` their number."""
        named = _ACTIVATIONS.get(str(gpu.checkpoint.get("hidden_act") or "silu"), "")
        is_clamped = named == "silu" and gpu.checkpoint.get("swiglu_limit")
        return cls(
            f"{family.moe}.experts",
            family.expert_parts,
            gpu.whole("routed_expert_hidden_size", 0) or gpu.hidden,
            gpu.share(family.expert_width),
            gpu.whole("num_experts") // ep,
            gpu.whole("num_experts_per_tok"),
            family.activation or ("clamped_silu" if is_clamped else named),
        )

    @property
    def weights(self) -> int:
        return 3 * self.hidden * self.intermediate * self.experts

    def module_in(self, block: str) -> Module:
        name = f"{block}.{self.name}"
        return Module(name, tuple(f"{name}.0.{part}" for part in self.parts), EXPERTS)

    def with_shared(self, count: int, has_spare_column: bool) -> "Experts":
        top_k = self.top_k + count + has_spare_column
        return self._replace(experts=self.experts + count, top_k=top_k, shared=count)

    def as_handed_over(self, family: Family, engine: str, method: str) -> "Experts | None":
        """The experts as that engine's method gives them to the library, if it does."""
        if (engine, method) == ("vLLM", "compressed-tensors") and family.is_read_as_mxfp4:
            method = "mxfp4"
        if not self.activation or (engine, method) not in _METHODS:
            return None
        inputs, hidden, intermediate = _METHODS[engine, method]
        if self.activation == "swiglu_oai":
            inputs = "bf16"  # aiter does not quantize small batches for it, whatever the checkpoint
            if (engine, method) == ("vLLM", "mxfp4"):
                hidden = intermediate = 256
        width = max(self.intermediate, family.least_width if engine == "vLLM" else 0)
        return self._replace(
            hidden=round_up(self.hidden, hidden),
            intermediate=round_up(width, intermediate),
            inputs=inputs,
        )
