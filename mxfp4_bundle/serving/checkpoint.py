"""A checkpoint's config.json: its sizes, and how it is quantized."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import read_text

MAX_CONFIG_BYTES = 8_000_000
_NESTED = ("text_config", "language_config", "llm_config")
# What comes before `layers.0` in the names of a language model's modules.
_PREFIXES = ("model.", "language_model.model.", "model.language_model.")
# Other families' keys for the same thing. A dot goes into an object.
_SPELLINGS = {
    "num_experts": ("n_routed_experts", "num_local_experts"),
    "num_experts_per_tok": ("num_experts_per_token", "experts_per_token"),
    "n_shared_experts": ("num_shared_experts",),
    "decoder_sparse_step": ("interleave_moe_layer_step",),
    "num_nextn_predict_layers": ("mtp_num_hidden_layers", "num_mtp_modules", "num_mtp_layers"),
    "linear_num_heads": ("linear_attn_config.num_heads",),
    "linear_head_dim": ("linear_attn_config.head_dim",),
    "index_head_dim": ("sparse_attention_config.sparse_index_dim",),
}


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
        places = (whole, "quantization"), (config, "quantization"), (whole, "compression")
        quantization: Any = next(filter(None, (at.get(f"{key}_config") for at, key in places)), {})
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
        return str(self.quantization.get("quant_method", "unknown"))[:60].lower()

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Checkpoint":
        lacking = {key: value for key, value in defaults.items() if self.get(key) is None}
        return replace(self, config=self.config | lacking)

    def get(self, key: str) -> Any:
        """Under any of its spellings, or None."""
        return self._find(key)[1]

    def _find(self, key: str) -> tuple[str, Any]:
        for spelling in (key, *_SPELLINGS.get(key, ())):
            value: Any = self.config
            for name in spelling.split("."):
                value = value.get(name) if isinstance(value, dict) else None
            if value is not None:
                return spelling, value
        return key, None

    def size(self, key: str, default: int | None = None) -> int:
        """A positive number; or with a default, zero too."""
        key, value = self._find(key)
        if value is None and default is not None:
            return default
        if type(value) is not int or value < (default is None):
            wrong = (
                "is missing"
                if value is None
                else f"must be a positive whole number, not {str(value)[:40]!r}"
            )
            raise InputError(f"{self.path}: {key} {wrong}")
        return value

    def names_of(self, module: str) -> list[str]:
        """What its quantization_config may call a module such as `layers.0.mlp.up_proj`."""
        prefixes = _PREFIXES[: None if self.is_nested else 1]
        return [*(prefix + module for prefix in prefixes), module]
