"""The sizes of a layer of experts."""

from dataclasses import dataclass

from mxfp4_bundle.base.document import unknown
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.ops.moe.signature import (
    MOE_ACTIVATIONS,
    MOE_INPUTS,
    moe_most_tokens,
    moe_objection,
)
from mxfp4_bundle.ops.op import OpSize
from mxfp4_bundle.problems.size import Value

_WORDS = {"activation": tuple(MOE_ACTIVATIONS), "inputs": MOE_INPUTS}


@dataclass(frozen=True, eq=False)
class MoeShape(OpSize):
    tokens: int
    hidden: int
    intermediate: int  # one expert's width on this GPU
    experts: int
    top_k: int
    activation: str = "silu"
    inputs: str = "mxfp4"  # the format in which activations are multiplied
    shared: int = 0  # of the last experts, which every token visits; counted in both numbers above
    op, hints = "moe", ("shared",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if cause := moe_objection(*self.dimensions):
            raise InputError(cause)
        if self.shared > min(self.top_k, self.experts - (self.top_k > self.shared)):
            raise InputError(
                f"shared = {self.shared} is too many: it counts towards experts and top_k"
            )

    @classmethod
    def check(cls, name: str, value: Value) -> None:
        if name in _WORDS and value not in _WORDS[name]:
            raise InputError(unknown(name, str(value), _WORDS[name]))
        if name not in _WORDS and (name, value) != ("shared", 0):
            super().check(name, value)

    @property
    def dimensions(self) -> tuple[int, int, int, int, int]:
        return self.tokens, self.hidden, self.intermediate, self.experts, self.top_k

    @property
    def most_batch(self) -> int:
        return moe_most_tokens(self.hidden, self.intermediate, self.top_k)
