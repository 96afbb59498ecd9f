"""Which engines would hand a layer to the library, by their own reading of a checkpoint's config.

tests/engines holds these rules to the real engines' decisions.
"""

import fnmatch
import functools
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import regex

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.serving.checkpoint import Checkpoint

ENGINES = ("vLLM", "SGLang")
EXPERTS, BATCHED = "FusedMoE", "BatchedLinear"  # the kinds of module that are not one GEMM
MAX_PATTERNS = 1000  # in one list; plain names are not counted
MAX_SECONDS = 5

Spec = dict[str, Any]


class Module(NamedTuple):
    name: str  # the engines', such as `layers.0.self_attn.qkv_proj`
    shards: tuple[str, ...]  # the checkpoint's, if the engines fuse several
    kind: str  # the engines' class


class Schemes:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._config = checkpoint, checkpoint.quantization
        self._deadline = time.monotonic() + MAX_SECONDS
        self._method = checkpoint.method.replace("_", "-")
        self._patterns = functools.cache(self._read_patterns)
        self._is_left_out = functools.cache(self._is_listed)
        self._spec = functools.cache(self._read_spec)
        self._group = functools.cache(self._read_group)

    def holds_mxfp4(self, module: Module) -> bool:
        """Whether its weights are MXFP4, whatever an engine multiplies them by."""
        with self._reading():
            if self._method == "quark":
                specs = (self._spec(module, engine) for engine in ENGINES)
                return any(_is_mxfp4(_one_stage(spec.get("weight"))) for spec in specs)
            if self._method == "compressed-tensors":
                return bool(self._group(module))
            return not self._config or (module.kind == EXPERTS and self._has_mxfp4_experts)

    def engines_for(self, module: Module) -> tuple[str, ...]:
        """The engines that would hand this linear layer to the library.

        With no quantization, an engine may yet quantize it as it loads.
        """
        with self._reading():
            if module.kind == BATCHED:
                return ()
            if not self._config:
                return ENGINES
            if self._method == "quark":
                return tuple(each for each in ENGINES if _TAKES[each](self._spec(module, each)))
            if self._method == "compressed-tensors":  # which SGLang multiplies by bf16 inputs
                group = self._group(module)
                return ("vLLM",) if group and not _asks_for_fp8(group) else ()
            return ()  # the other methods have MXFP4 only in experts

    def method_of_experts(self, module: Module, engine: str) -> str:
        """How an engine would run these experts. Empty unless they are MXFP4 that we can serve."""
        if not self.holds_mxfp4(module):
            return ""
        if self._method != "quark":
            return self._method if self._config else "quark"
        with self._reading():
            spec = self._spec(module, engine)
            if _TAKES[engine](spec):
                return "quark"
            return "quark, weights only" if spec and not spec.get("input_tensors") else ""

    @property
    def _has_mxfp4_experts(self) -> bool:
        """Whether the method makes all experts MXFP4 at once. DeepSeek-V4 calls its own fp8."""
        if self._method != "fp8":
            return self._method == "mxfp4"
        dtype = self._config.get("expert_dtype") or self._checkpoint.get("expert_dtype")
        return dtype == "fp4" and str(self._config.get("moe_quant_algo")).upper() != "NVFP4"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
            return
        except TimeoutError:
            cause = f"its patterns take more than the limit of {MAX_SECONDS} s to match"
        except (AttributeError, TypeError, KeyError, RecursionError, regex.error) as error:
            cause = f"no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{self._checkpoint.path}: cannot read quantization_config: {cause}")

    # Quark

    def _read_spec(self, module: Module, engine: str) -> Spec:
        """Empty if the layer is not quantized, or in a way that the engine refuses."""
        if self._is_left_out(module, "exclude"):
            return {}
        by_class = (self._config.get("layer_type_quant_config") or {}).get(module.kind)
        default = (engine == "SGLang" and by_class) or self._config.get("global_quant_config")
        if module.kind == EXPERTS:
            default = self._by_name(module.name, engine) or default
        shards = module.shards or [module.name]
        first, *others = (self._by_name(each, engine) or default or {} for each in shards)
        is_plain = not (first.get("output_tensors") or first.get("bias"))
        return first if is_plain and all(each == first for each in others) else {}

    def _by_name(self, module: str, engine: str) -> Spec | None:
        """The quantization that the config gives this module by name.

        vLLM takes a key with no `*` for any name that it contains.
        """
        names = self._checkpoint.names_of(module)
        for key, spec in (self._config.get("layer_quant_config") or {}).items():
            if "*" in key or (engine == "SGLang" and ("?" in key or "[" in key)):
                if self._matches(_expression(fnmatch.translate(key)), names):
                    return self._without_cached_outputs(spec)
            elif key in names or (engine == "vLLM" and names[0] in key):
                return self._without_cached_outputs(spec)
        return None

    def _without_cached_outputs(self, spec: Spec) -> Spec:
        """Those of q, k and v only describe the KV cache."""
        has_cache = (self._config.get("export") or {}).get("kv_cache_group")
        return spec | {"output_tensors": None} if has_cache else spec

    # compressed-tensors

    def _read_group(self, module: Module) -> Spec:
        """The layer's entry in config_groups, if that has MXFP4 weights."""
        if self._is_left_out(module, "ignore"):
            return {}
        groups = (self._config.get("config_groups") or {}).values()
        targets = {target: group for group in groups for target in group["targets"]}
        of_shards = [self._target(self._checkpoint.names_of(s), targets) for s in module.shards]
        kind = module.kind + " Linear" * (module.kind == EXPERTS)  # which each expert's parts are
        target = (
            self._target(self._checkpoint.names_of(module.name), targets)
            or (of_shards[0] if of_shards and all(of_shards) else None)
            or next((each for each in targets if each.lower() in kind.lower()), None)
            or self._target([module.kind], targets)
        )
        if target is None:
            return {}
        weights = targets[target].get("weights") or {}
        is_mxfp4 = (
            _has(weights, type="float", num_bits=4, group_size=32)
            and (weights.get("strategy") or "group").lower() == "group"
            and weights.get("symmetric", True)
        )
        return targets[target] if is_mxfp4 else {}

    def _target(self, names: list[str], targets: Iterable[str]) -> str | None:
        for target in targets:
            if target in names or (
                target[:3] == "re:" and self._matches(_expression(target[3:]), names)
            ):
                return target
        return None

    # Names

    def _is_listed(self, module: Module, key: str) -> bool:
        """A layer with only some shards left out is one that no engine loads."""
        plain, patterns = self._patterns(key)
        names = [
            n for each in (module.name, *module.shards) for n in self._checkpoint.names_of(each)
        ]
        return not plain.isdisjoint(names) or any(self._matches(each, names) for each in patterns)

    def _read_patterns(self, key: str) -> tuple[set[str], list[Any]]:
        """Quark itself reads `exclude` as globs, so a layer that one matches is not in MXFP4."""
        entries = self._config.get(key) or []
        entries = {entries} if isinstance(entries, str) else set(entries)
        texts = [
            each[3:] if each.startswith("re:") else fnmatch.translate(each)
            for each in entries
            if each.startswith("re:") or (key == "exclude" and "*" in each)
        ]
        if len(texts) > MAX_PATTERNS:
            raise TypeError(f"`{key}` has more than the limit of {MAX_PATTERNS:,} patterns")
        # To name one expert is to name all of its block, which are one layer to an engine.
        entries |= {
            each.split(".experts.")[0] + ".experts" for each in entries if ".experts." in each
        }
        return entries, list(map(_expression, texts))

    def _matches(self, pattern: Any, names: list[str]) -> bool:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return any(pattern.match(name, timeout=left) for name in names)


_expression = functools.cache(regex.compile)


def _has(spec: Spec, **wanted: Any) -> bool:
    return all(spec.get(key) == value for key, value in wanted.items())


def _is_mxfp4(spec: Any) -> bool:
    wanted = {"dtype": "fp4", "qscheme": "per_group", "group_size": 32, "scale_format": "e8m0"}
    return isinstance(spec, dict) and _has(spec, **wanted)


def _asks_for_fp8(group: Spec) -> bool:
    """Whether a group of compressed-tensors has FP8 inputs.

    vLLM quantizes any other input to MXFP4, even one that the checkpoint leaves as it is.
    """
    inputs = group.get("input_activations") or {}
    is_fp8 = _has(inputs, type="float", num_bits=8) and inputs.get("dynamic")
    return bool(is_fp8 and inputs.get("strategy") != "tensor")


def _one_stage(spec: Any) -> Any:
    """A quantization's only stage, if it is written as a list of stages."""
    return spec[0] if isinstance(spec, list) and len(spec) == 1 else spec


def _vllm_takes(spec: Spec) -> bool:
    weight, inputs = _one_stage(spec.get("weight")), _one_stage(spec.get("input_tensors"))
    is_dynamic = isinstance(inputs, dict) and _has(inputs, dtype="fp4") and inputs.get("is_dynamic")
    return bool(_is_mxfp4(weight) and is_dynamic)


def _sglang_takes(spec: Spec) -> bool:
    weight, inputs = spec.get("weight"), spec.get("input_tensors")
    if not (_is_mxfp4(weight) and _is_mxfp4(inputs)):
        return False
    return not _has(spec["weight"], is_dynamic=True) and not _has(
        spec["input_tensors"], is_dynamic=False
    )


_TAKES = {"vLLM": _vllm_takes, "SGLang": _sglang_takes}
