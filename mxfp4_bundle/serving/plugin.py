"""What the engines' plugins share: the library, which layers it takes, and the log of misses.

Importing this starts no GPU and compiles nothing. The library is loaded with the first layer.
"""

import functools
import hashlib
import importlib.util
import inspect
import logging
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.base.numbers import round_up
from mxfp4_bundle.problems.mxfp4.shape import most_rows
from mxfp4_bundle.serving.project import PREFILL_ROWS

LIBRARY_VARIABLE, MISSED_VARIABLE = "MXFP4_BUNDLE_LIBRARY", "MXFP4_BUNDLE_MISSED"

# Engines only ever multiply by these. They may read any other's weights, as DeepSeek reads
# kv_b_proj's, so those stay as they are, and the library gets a copy.
_ONLY_MULTIPLIED = {
    *("qkv_proj", "o_proj", "gate_up_proj", "down_proj", "q_proj", "q_b_proj"),
    *("fused_qkv_a_proj", "fused_qkv_a_proj_with_mqa", "kv_a_proj_with_mqa"),
}
_WORTH_SPLITTING = (
    256  # rows: a batch past the listed ones is faster in such parts than by the fallback
)
_SAMPLED_BYTES = 1024


@dataclass
class Taken:
    """A layer's part of the library. It stands on the layer as `mxfp4_bundle`."""

    library: ModuleType
    max_rows: int
    is_in_place: bool  # so the engine's own kernel can no longer run the layer
    sample: Any  # of the shuffled weights, by which to know them again

    def __call__(self, layer: Any, x: Any, bias: Any, **options: Any) -> Any:
        if self.is_in_place:
            weights = layer.weight, layer.weight_scale
        else:
            weights = layer.mxfp4_bundle_weight, layer.mxfp4_bundle_scale
        return self.library.mxfp4_mm(x, *weights, bias, max_rows=self.max_rows, **options)


class Plugin:
    def __init__(self, engine: str, path: Path) -> None:
        self._engine, self._path = engine, path
        self._log = logging.getLogger(f"{engine.lower()}.mxfp4_bundle")
        self._said: set[str] = set()

    @classmethod
    def if_enabled(cls, engine: str) -> "Plugin | None":
        path = os.environ.get(LIBRARY_VARIABLE)
        return cls(engine, Path(path).expanduser().absolute()) if path else None

    @functools.cached_property
    def digest(self) -> str:
        return (
            hashlib.sha256(self._path.read_bytes()).hexdigest()[:12] if self._path.is_file() else ""
        )

    def say(self, text: str, level: int = logging.INFO) -> None:
        if text not in self._said:
            self._said.add(text)
            self._log.log(level, "mxfp4-bundle: %s", text)

    def stand_down(self, cause: object) -> None:
        self.say(f"{cause}, so {self._engine}'s own kernels run every layer", logging.WARNING)

    def take(
        self, layer: Any, name: str, dtype: Any, replace: Callable[[Any, str, Any], None]
    ) -> Taken | None:
        """For a loaded layer. Unless the result is in place, the engine must prepare it too."""
        import torch

        taken = taken_of(layer)
        if taken and taken.is_in_place and torch.equal(taken.sample, _sample(layer.weight)):
            return taken
        layer.mxfp4_bundle, leaf = None, name.rpartition(".")[2] or "a layer"
        weight, scale = (getattr(layer, each, None) for each in ("weight", "weight_scale"))
        if weight is None or scale is None or not _is_as_in_checkpoints(weight, scale):
            self.say(
                f"{leaf} is left to {self._engine}: its weights are not laid out as expected",
                logging.WARNING,
            )
            return None
        if not (library := self._library):
            return None
        n, k = len(weight), 2 * weight.shape[1]
        if not (rows := library.listed_rows(n, k)):
            self.say(
                f"{leaf} ({n}x{k}) is left to {self._engine}: "
                "the library does not list it from M = 1"
            )
            self._record_miss(PREFILL_ROWS, round_up(n, 64), round_up(k, 64))
            return None
        if dtype not in library.FLOATS:
            self.say(f"{leaf} ({n}x{k}) is left to {self._engine}: its results are {dtype}")
            return None
        shuffled, scales = (
            t.to(weight.device)
            for t in library.prepare_weight(weight.data.cuda(), scale.data.cuda())
        )
        if is_in_place := leaf in _ONLY_MULTIPLIED:
            replace(layer, "weight", shuffled)
            replace(layer, "weight_scale", scales)
        else:
            layer.register_buffer("mxfp4_bundle_weight", shuffled, persistent=False)
            layer.register_buffer("mxfp4_bundle_scale", scales, persistent=False)
        self.say(
            f"{leaf} ({n}x{k}) runs on the library"
            + ", from a copy of its weights" * (not is_in_place)
        )
        max_rows = 0 if library.HAS_FALLBACK and rows < _WORTH_SPLITTING else rows
        layer.mxfp4_bundle = taken = Taken(library, max_rows, is_in_place, _sample(shuffled))
        return taken

    @functools.cached_property
    def _library(self) -> ModuleType | None:
        import torch

        try:
            gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
            if not getattr(gpu, "gcnArchName", "").startswith(ARCH):
                raise InputError(f"the GPU, {gpu.name}, is not a {ARCH}")
            library = _imported(self._path, f"mxfp4_library_{self.digest}")
            if not hasattr(library, "listed_rows"):
                raise InputError("it is not what `mxfp4-bundle build --target library` makes today")
        except Exception as error:  # whatever the compiler or the file raises
            self.stand_down(f"cannot use {self._path} ({error})")
            return None
        library.ON_UNLISTED.append(self._record_miss)
        return library

    def _record_miss(self, m: int, n: int, k: int) -> None:
        """M is rounded up to a power of two, which keeps the log short."""
        line = f"1-{min(1 << (m - 1).bit_length(), most_rows(n, k))}x{n}x{k}\n"
        if line in self._said:
            return
        self._said.add(line)
        path = Path(os.environ.get(MISSED_VARIABLE) or self._path.with_suffix(".missed"))
        try:
            with path.open("a+", encoding="utf-8", errors="replace") as log:
                log.seek(0)
                log.write("" if line in log.readlines() else line)
            self.say(
                "shapes that the library lacks go to a log: "
                f"`mxfp4-bundle add --missed {path}` lists them"
            )
        except OSError as error:
            self.say(
                f"cannot log missed shapes to {path}: {error.strerror}; set {MISSED_VARIABLE}",
                logging.WARNING,
            )


def taken_of(layer: Any) -> Taken | None:
    return getattr(layer, "mxfp4_bundle", None)


def require_signature(owner: type, method: str, *parameters: str) -> None:
    found = tuple(inspect.signature(getattr(owner, method)).parameters)[1:]
    if found != parameters:
        raise TypeError(f"{owner.__name__}.{method} takes ({', '.join(found)})")


def _is_as_in_checkpoints(weight: Any, scale: Any) -> bool:
    are_bytes = weight.element_size() == scale.element_size() == 1
    is_plain = are_bytes and weight.dim() == 2 and not getattr(weight, "is_shuffled", False)
    return is_plain and scale.shape == (len(weight), weight.shape[1] / 16)


def _sample(weight: Any) -> Any:
    return weight.data.reshape(-1)[:: weight.numel() // _SAMPLED_BYTES | 1].clone()


def _imported(path: Path, name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    if not (spec and spec.loader and path.is_file()):
        raise InputError("there is no such Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
