"""A checkpoint's config.json: its sizes, and which of its layers are MXFP4."""

import contextlib
import fnmatch
import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import read_text

MAX_CONFIG_BYTES = 8_000_000
_NESTED = ("text_config", "language_config", "llm_config")
# What comes before `layers.0` in the names of a language model's modules.
_PREFIXES = ("model.", "language_model.model.", "model.language_model.")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    config: dict[str, Any]  # of the language model
    quantization: dict[str, Any]
    is_nested: bool  # in a model that has other parts

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        path = path / "config.json" if path.is_dir() else path
        try:
            whole = json.loads(read_text(path, MAX_CONFIG_BYTES))
        except json.JSONDecodeError as error:
            raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
        except (RecursionError, ValueError) as error:
            raise InputError(f"{path}: not valid JSON: {str(error)[:100]}") from None
        if not isinstance(whole, dict):
            raise InputError(f"{path}: a model's config is a JSON object")
        config = next((whole[key] for key in _NESTED if isinstance(whole.get(key), dict)), whole)
        quantization = whole.get("quantization_config") or config.get("quantization_config") or {}
        if not isinstance(quantization, dict):
            raise InputError(f"{path}: quantization_config must be a JSON object")
        if not config.keys() & {"architectures", "model_type"}:
            config = config | {key: whole.get(key) for key in ("architectures", "model_type")}
        return cls(path, config, quantization, any(key in whole for key in _NESTED))

    @property
    def architecture(self) -> str:
        named = self.config.get("architectures") or self.config.get("model_type")
        return str(named[0] if isinstance(named, list) else named or "")[:100]

    @property
    def method(self) -> str:
        return str(self.quantization.get("quant_method", "unknown"))[:60]

    def size(self, key: str, default: int | None = None) -> int:
        """A positive number; or with a default, zero too."""
        if (value := self.config.get(key)) is None and default is not None:
            return default
        if type(value) is not int or value < (default is None):
            wrong = (
                "is missing"
                if value is None
                else f"must be a positive whole number, not {str(value)[:40]!r}"
            )
            raise InputError(f"{self.path}: {key} {wrong}")
        return value

    def is_mxfp4(self, module: str) -> bool:
        """For a name such as `layers.0.mlp.up_proj`. With no quantization, any may be."""
        with self._reading():
            return not self.quantization or self._has_mxfp4_scheme(self._names(module))

    def excludes(self, module: str) -> bool:
        with self._reading():
            return self._is_excluded(self._names(module))

    def _names(self, module: str) -> list[str]:
        return [prefix + module for prefix in _PREFIXES[: None if self.is_nested else 1]]

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, TypeError, re.error) as error:
            raise InputError(f"{self.path}: cannot read quantization_config: {error}") from None

    def _is_excluded(self, names: list[str]) -> bool:
        """An entry is a name, a glob or `re:` and an expression, of a module or one around it."""
        parts = [name.split(".") for name in names]
        around = {".".join(each[:end]) for each in parts for end in range(1, len(each) + 1)}
        around |= {each[-1] for each in parts}
        exact, patterns = self._exclusions
        return bool(around & exact) or any(p.match(name) for p in patterns for name in around)

    @functools.cached_property
    def _exclusions(self) -> tuple[set[str], list[re.Pattern[str]]]:
        keys = ("exclude", "ignore", "ignored_layers", "modules_to_not_convert")
        lists = (self.quantization.get(key) or [] for key in keys)
        entries = {e for each in lists for e in ([each] if isinstance(each, str) else each)}
        return entries, [
            re.compile(each[3:] if each.startswith("re:") else fnmatch.translate(each))
            for each in entries
            if each.startswith("re:") or set(each) & set("*?[")
        ]

    def _has_mxfp4_scheme(self, names: list[str]) -> bool:
        config = self.quantization
        if self.method == "compressed-tensors":
            groups = (config.get("config_groups") or {}).values()
            return "mxfp4" in str(config.get("format")) and all(
                g.get("input_activations") for g in groups
            )
        if self.method != "quark":
            return False  # the method that is called mxfp4 covers only experts
        by_name = (
            scheme
            for pattern, scheme in (config.get("layer_quant_config") or {}).items()
            if any(fnmatch.fnmatchcase(name, pattern) for name in names)
        )
        by_type = (config.get("layer_type_quant_config") or {}).get("Linear")
        scheme = next(by_name, None) or by_type or config.get("global_quant_config")
        if scheme is None:
            return True
        weight, inputs = scheme.get("weight"), scheme.get("input_tensors", scheme.get("weight"))
        return all(
            isinstance(each, dict)
            and each.get("dtype") == "fp4"
            and each.get("group_size", 32) == 32
            for each in (weight, inputs)
        )
