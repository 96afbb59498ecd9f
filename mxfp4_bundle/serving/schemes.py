"""Which engines would hand a layer to the library, by their own reading of a checkpoint's config.

tests/engines holds these rules to the real engines' decisions.
"""

import fnmatch
import functools
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import regex

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.serving.checkpoint import Checkpoint

ENGINES = ("vLLM", "SGLang")
MAX_PATTERNS = 1000  # in one list; plain names are not counted
MAX_SECONDS = 5

Spec = dict[str, Any]


class Module(NamedTuple):
    name: str  # the engines', such as `layers.0.self_attn.qkv_proj`
    shards: Sequence[str]  # the checkpoint's, if the engines fuse several
    kind: str  # the engines' class


class Schemes:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._config = checkpoint, checkpoint.quantization
        self._deadline = time.monotonic() + MAX_SECONDS
        self._patterns = functools.cache(self._read_patterns)

    def engines_for(self, module: Module) -> tuple[str, ...]:
        """With no quantization, an engine may yet quantize any layer as it loads it."""
        method = self._checkpoint.method.replace("_", "-")
        try:
            if not self._config:
                return ENGINES
            if method == "quark":
                return self._quark(module)
            if method == "compressed-tensors":  # which SGLang multiplies by bf16 inputs
                return ("vLLM",) * self._compressed_tensors(module)
            return ()  # the method that is called mxfp4 covers only experts
        except TimeoutError:
            cause = f"its patterns take more than the limit of {MAX_SECONDS} s to match"
        except (AttributeError, TypeError, KeyError, RecursionError, regex.error) as error:
            cause = f"no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{self._checkpoint.path}: cannot read quantization_config: {cause}")

    # Quark

    def _quark(self, module: Module) -> tuple[str, ...]:
        if self._is_left_out(module, "exclude"):
            return ()
        by_class = (self._config.get("layer_type_quant_config") or {}).get(module.kind)
        default = self._config.get("global_quant_config")
        rules = (("vLLM", _vllm_takes, default), ("SGLang", _sglang_takes, by_class or default))
        engines = []
        for engine, takes, otherwise in rules:
            shards = module.shards or [module.name]
            first, *others = (self._by_name(each, engine) or otherwise for each in shards)
            is_plain = first and not (first.get("output_tensors") or first.get("bias"))
            if first and is_plain and all(each == first for each in others) and takes(first):
                engines.append(engine)
        return tuple(engines)

    def _by_name(self, module: str, engine: str) -> Spec | None:
        """vLLM takes a key with no `*` for any name that it contains."""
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

    def _compressed_tensors(self, module: Module) -> bool:
        if self._is_left_out(module, "ignore"):
            return False
        groups = (self._config.get("config_groups") or {}).values()
        targets = {target: group for group in groups for target in group["targets"]}
        of_shards = [self._target(self._checkpoint.names_of(s), targets) for s in module.shards]
        target = (
            self._target(self._checkpoint.names_of(module.name), targets)
            or (of_shards[0] if of_shards and all(of_shards) else None)
            or next((each for each in targets if each.lower() in module.kind.lower()), None)
            or self._target([module.kind], targets)
        )
        if target is None:
            return False
        weights, inputs = (targets[target].get(k) or {} for k in ("weights", "input_activations"))
        is_mxfp4 = (
            _has(weights, type="float", num_bits=4, group_size=32)
            and (weights.get("strategy") or "group").lower() == "group"
            and weights.get("symmetric", True)
        )
        # vLLM quantizes any other input to MXFP4, even one that the checkpoint leaves as it is.
        is_fp8 = _has(inputs, type="float", num_bits=8) and inputs.get("dynamic")
        return bool(is_mxfp4 and not (is_fp8 and inputs.get("strategy") != "tensor"))

    def _target(self, names: list[str], targets: Iterable[str]) -> str | None:
        for target in targets:
            if target in names or (
                target[:3] == "re:" and self._matches(_expression(target[3:]), names)
            ):
                return target
        return None

    # Names

    def _is_left_out(self, module: Module, key: str) -> bool:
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


def _vllm_takes(spec: Spec) -> bool:
    """A list has the stages of a quantization."""
    weight, inputs = (
        each[0] if isinstance(each, list) and len(each) == 1 else each
        for each in (spec.get("weight"), spec.get("input_tensors"))
    )
    is_dynamic = isinstance(inputs, dict) and _has(inputs, dtype="fp4") and inputs.get("is_dynamic")
    return bool(_is_mxfp4(weight) and is_dynamic)


def _sglang_takes(spec: Spec) -> bool:
    weight, inputs = spec.get("weight"), spec.get("input_tensors")
    if not (_is_mxfp4(weight) and _is_mxfp4(inputs)):
        return False
    return not _has(spec["weight"], is_dynamic=True) and not _has(
        spec["input_tensors"], is_dynamic=False
    )
