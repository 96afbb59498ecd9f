"""The layers of a model that an engine would hand to the library, and what that leaves out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.serving.blocks import Block, blocks_of
from mxfp4_bundle.serving.checkpoint import Checkpoint
from mxfp4_bundle.serving.families import Family
from mxfp4_bundle.serving.projections import Layer, Shard, mlp
from mxfp4_bundle.serving.routed import Experts
from mxfp4_bundle.serving.schemes import Schemes

Part = Layer | Experts


class Parallelism(NamedTuple):
    """`dp` groups of `tp` GPUs run attention. All hold experts, which are cut into `ep` sets."""

    tp: int = 1
    dp: int = 1
    ep: int = 1

    @property
    def gpus(self) -> int:
        return self.tp * self.dp

    def __str__(self) -> str:
        others = (f"{name} {ways}" for name, ways in (("DP", self.dp), ("EP", self.ep)) if ways > 1)
        return ", ".join([f"TP {self.tp}", *others])


class Setup(NamedTuple):
    engine: str
    is_fused: bool  # the shared experts, into the routed ones, wherever they can be


@dataclass(frozen=True)
class Model:
    setups: dict[Setup, Counter[Part]]  # in how many blocks each hands a part over
    step: Counter[Part]  # those of the first set-up of the engine that is served best
    weights: int  # that the blocks hold as MXFP4
    served: dict[str, int]  # of those, by engine
    left_out: list[str]  # in words

    @property
    def parts(self) -> dict[Part, int]:
        """The parts of every set-up, with their numbers of blocks."""
        found: Counter[Part] = Counter()
        for parts in (self.step, *self.setups.values()):
            found |= parts
        return found

    def condition_of(self, part: Part) -> str:
        """Says in words which set-ups have this part, if only some do."""
        having = [setup for setup, parts in self.setups.items() if part in parts]
        engines, fusions = ({*each} for each in zip(*having, strict=True))
        condition = "".join(f", but not in {name}" for name in self.served if name not in engines)
        if fusions == {True}:
            return f"{condition}, with the shared expert fused"
        return condition + ", with the shared expert apart" * (fusions == {False})


def model_of(
    checkpoint: Checkpoint, family: Family, ways: Parallelism, engines: Sequence[str]
) -> Model:
    reader = _Reader(checkpoint.with_defaults(family.defaults), family)
    engines = reader.able(engines, ways)
    weights, served, others = 0, dict.fromkeys(engines, 0), Counter[tuple[str, str]]()
    for block in reader.blocks:
        for part in reader.parts(block, Parallelism(), Setup(engines[0], is_fused=False)):
            is_mxfp4 = reader.schemes.holds_mxfp4(part.module_in(block.name))
            taking = [each for each in engines if reader.handed_over(block, part, each)]
            weights += part.weights * (is_mxfp4 or bool(taking))
            for engine in taking:
                served[engine] += part.weights
            if not taking:
                cause = f"not handed over by {' or '.join(engines)}" if is_mxfp4 else "not MXFP4"
                others[cause, part.name] += 1
    setups = {
        setup: Counter(
            handed
            for block in reader.blocks
            for part in reader.parts(block, ways, setup)
            if (handed := reader.handed_over(block, part, setup.engine))
        )
        for setup in (Setup(each, is_fused) for each in engines for is_fused in (True, False))
    }
    step = setups[Setup(max(served, key=served.__getitem__), is_fused=True)]
    left_out = _in_words(others, len(reader.blocks))
    left_out += ["all but the language model"] * checkpoint.is_nested
    return Model(setups, step, weights, served, [*left_out, "the embedding and lm_head"])


def _in_words(others: Counter[tuple[str, str]], depth: int) -> list[str]:
    alike: dict[tuple[str, str, int], list[str]] = {}
    for (cause, name), count in others.items():
        outer, leaf = name.rsplit(".", 1)
        alike.setdefault((cause, outer, count), []).append(leaf)
    return [
        f"{outer}.{', '.join(leaves)}, in {count} of {depth} blocks: {cause}"
        for (cause, outer, count), leaves in alike.items()
    ]


class _Reader:
    def __init__(self, checkpoint: Checkpoint, family: Family) -> None:
        self._checkpoint, self._family = checkpoint, family
        self.schemes = Schemes(checkpoint)
        self.blocks = list(blocks_of(checkpoint, family))
        self._experts = checkpoint.size("num_experts", 0)

    def able(self, engines: Sequence[str], ways: Parallelism) -> list[str]:
        """The engines that can spread the experts in this way."""
        able = [each for each in engines if each != "vLLM" or ways.ep in (1, ways.gpus)]
        if ways.ep > 1 and not self._experts:
            cause = "needs a model with experts"
        elif ways.gpus % ways.ep:
            cause = f"does not divide the number of GPUs, TP times DP, which is {ways.gpus}"
        elif self._experts % ways.ep:
            cause = f"does not divide the {self._experts} routed experts"
        elif not able:
            cause = f"is not for vLLM, whose EP is 1 or the number of GPUs, {ways.gpus}"
        else:
            return able
        raise InputError(f"{self._checkpoint.path}: EP {ways.ep} {cause}")

    def parts(self, block: Block, ways: Parallelism, setup: Setup) -> Iterator[Part]:
        family, is_vllm = self._family, setup.engine == "vLLM"
        yield from block.attention(Shard(self._checkpoint, ways.tp))
        # Where DP is that of attention alone, SGLang divides an MLP among all the GPUs.
        gpu = Shard(self._checkpoint, ways.gpus if self._experts and not is_vllm else ways.tp)
        if not block.has_experts:
            yield from mlp(family.mlp, gpu.hidden, gpu.share(family.mlp_width))
            return
        routed = Experts.of(family, Shard(self._checkpoint, ways.gpus // ways.ep), ways.ep)
        count, rest = divmod(self._shared_width, gpu.whole(family.expert_width))
        if setup.is_fused and count and not rest and self._can_fuse(block, routed, ways, setup):
            # Under EP, vLLM routes to one more column, which names no expert.
            yield routed.with_shared(count, has_spare_column=is_vllm and ways.ep > 1)
            return
        yield routed
        if self._shared_width:
            # With DP and EP, vLLM divides the tokens among a group's GPUs, and not this layer.
            whole = is_vllm and ways.dp > 1 and ways.ep > 1
            yield from self._shared(Shard(self._checkpoint, 1) if whole else gpu)

    def handed_over(self, block: Block, part: Part, engine: str) -> Part | None:
        module = part.module_in(block.name)
        if isinstance(part, Layer):
            return part if engine in self.schemes.engines_for(module) else None
        method = self.schemes.method_of_experts(module, engine)
        return part.as_handed_over(self._family, engine, method)

    @property
    def _shared_width(self) -> int:
        size, family = self._checkpoint.size, self._family
        if family.shared_width:
            return size(family.shared_width, 0)
        return size("n_shared_experts", 0) * size(family.expert_width)

    def _shared(self, gpu: Shard) -> Iterator[Layer]:
        width = gpu.share("the shared experts' width", self._shared_width)
        parts = self._family.shared_parts
        return mlp(f"{self._family.moe}.{self._family.shared}", gpu.hidden, width, parts)

    def _can_fuse(self, block: Block, routed: Experts, ways: Parallelism, setup: Setup) -> bool:
        when = self._family.fuses_shared
        is_one = self._shared_width == self._checkpoint.size(self._family.expert_width)
        parts: list[Part] = [routed, *self._shared(Shard(self._checkpoint, 1))]
        return (
            (when == "always" or (when == "without EP" and ways.ep == 1))
            and (is_one or (setup.engine == "vLLM" and not self._family.shared_width))
            and all(self.schemes.holds_mxfp4(each.module_in(block.name)) for each in parts)
        )
