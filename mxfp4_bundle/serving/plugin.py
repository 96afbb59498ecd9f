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
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from mxfp4_bundle.base.cache import digest
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.base.numbers import next_power_of_two, round_up
from mxfp4_bundle.bundle.config.missed import log_missed
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.ops.registry import OPS
from mxfp4_bundle.serving.losses import Losses, installed_aiter
from mxfp4_bundle.serving.project import MAX_BATCH

if TYPE_CHECKING:
    from mxfp4_bundle.serving.mirror import Mirror
    from mxfp4_bundle.serving.weights import Step

LIBRARY_VARIABLE, MISSED_VARIABLE = "MXFP4_BUNDLE_LIBRARY", "MXFP4_BUNDLE_MISSED"

# Engines only ever multiply by these. They may hand any other's address to a kernel, as DeepSeek
# does kv_b_proj's, so those stay as they are, and the library gets a copy.
_ONLY_MULTIPLIED = {
    *("qkv_proj", "o_proj", "gate_up_proj", "down_proj", "q_proj", "q_b_proj"),
    *("fused_qkv_a_proj", "fused_qkv_a_proj_with_mqa", "kv_a_proj_with_mqa"),
}
# A batch past this many listed rows is faster in such parts than by the fallback.
_WORTH_SPLITTING = 256


@dataclass
class Taken:
    """A layer's part of the library. It stands on the layer as `mxfp4_bundle`."""

    library: ModuleType
    max_rows: int
    mirrors: dict[str, "Mirror"]
    size: tuple[int, int]  # N and K
    can_hand_back: bool  # a batch, to the engine's own kernel
    losses: Losses

    def __call__(self, layer: Any, x: Any, bias: Any, **options: Any) -> Any:
        return self.multiply(x, self.weights_of(layer), bias, **options)

    def multiply(self, x: Any, weights: list[Any], bias: Any, **options: Any) -> Any:
        return self.library.mxfp4_mm(x, *weights, bias, max_rows=self.max_rows, **options)

    def hands_back(self, x: Any) -> bool:
        """Whether the engine is to run this batch. One that is not listed is logged as missed."""
        n, k = (round_up(each, 64) for each in self.size)
        call = "gemm", x.shape[:-1].numel(), n, k
        if not (self.can_hand_back and x.numel()):
            return False
        if self.library.listed_plan(*call):
            return self.losses.includes(*call)
        self.library.report_if_unlisted(*call)
        return True

    def weights_of(self, layer: Any) -> list[Any]:
        import torch

        for name, mirror in self.mirrors.items():
            is_there = torch.compiler.is_compiling() or getattr(layer, name) is mirror.parameter
            if not (is_there and mirror.is_watching):
                raise RuntimeError(
                    f"mxfp4-bundle: a layer's {name} was replaced, and the engine has not run its "
                    f"step after loading since; to update it in this way, unset {LIBRARY_VARIABLE}"
                )
        return [mirror.shuffled for mirror in self.mirrors.values()]


class Plugin:
    def __init__(self, engine: str, path: Path) -> None:
        self._engine, self._path = engine, path
        self._log = logging.getLogger(f"{engine.lower()}.mxfp4_bundle")
        self._said: set[str] = set()
        self._layouts: dict[tuple[int, int], Any] = {}
        self._missed: set[Span] = set()
        self._taken: set[tuple[str, bool]] = set()

    @classmethod
    def if_enabled(cls, engine: str) -> "Plugin | None":
        path = os.environ.get(LIBRARY_VARIABLE)
        return cls(engine, Path(path).expanduser().absolute()) if path else None

    @functools.cached_property
    def digest(self) -> str:
        return (
            hashlib.sha256(self._path.read_bytes()).hexdigest()[:12] if self._path.is_file() else ""
        )

    @property
    def fingerprint(self) -> str:
        """What a compiled graph of the model depends on: the library, and the layers on it."""
        return digest([self.digest, sorted(self._taken)])

    def say(self, text: str, level: int = logging.INFO) -> None:
        if text not in self._said:
            self._said.add(text)
            self._log.log(level, "mxfp4-bundle: %s", text)

    def stand_down(self, cause: object) -> None:
        self.say(f"{cause}, so {self._engine}'s own kernels run every layer", logging.WARNING)

    def stand_down_for(self, load_format: object, known: Collection[str]) -> bool:
        """Whether it does, since the loader may move weights by their addresses, unseen."""
        if is_unknown := load_format not in known:
            self.stand_down(f"the load format {load_format} may bypass torch")
        return is_unknown

    def take(self, layer: Any, name: str, dtype: Any, step: "Step", may_share: bool = True) -> None:
        """Gives a layer to the library if it can. It replaces, and runs, the engine's `step`."""
        from mxfp4_bundle.serving import weights

        taken, is_loaded = taken_of(layer), weights.is_as_in_checkpoints(layer)
        leaf = name.rpartition(".")[2] or "a layer"
        if taken:  # a reload, whose weights go where the old ones are
            if is_loaded:
                step(layer)
            for key, mirror in taken.mirrors.items():
                mirror.follow(getattr(layer, key))
                setattr(layer, key, mirror.parameter)
            return
        n, k = (len(layer.weight), 2 * layer.weight.shape[1]) if is_loaded else (0, 0)
        step(layer)
        if not (library := self.library):
            return
        label = f"{leaf} ({n}x{k})" if is_loaded else leaf
        if is_loaded and not (rows := library.listed_rows(n, k)):
            self.record_miss("gemm", MAX_BATCH, round_up(n, 64), round_up(k, 64))
            return self.decline(label, "the library does not list it from M = 1")
        if dtype not in library.FLOATS:
            return self.decline(label, f"its results are {dtype}")
        if is_loaded and (n, k) not in self._layouts:
            self._layouts[n, k] = weights.layouts_after(step, n, k)
        layouts = self._layouts.get((n, k))
        if not layouts or not all(
            weights.owns_its_memory(getattr(layer, each)) for each in weights.NAMES
        ):
            return self.decline(label, "its weights are not laid out as expected")
        may_share = may_share and leaf in _ONLY_MULTIPLIED
        mirrors = weights.mirrors_of(layer, layouts, library, n, k, may_share)
        max_rows = 0 if library.FALLBACKS and rows < _WORTH_SPLITTING else rows
        named = dict(zip(weights.NAMES, mirrors, strict=True))
        can_hand_back = weights.is_left_readable(layouts, mirrors)
        layer.mxfp4_bundle = Taken(library, max_rows, named, (n, k), can_hand_back, self.losses)
        self._taken.add((name, can_hand_back))
        copy = ", from a copy of its weights" * mirrors[0].is_copy
        self.say(f"{label} runs on the library{copy}")

    def decline(self, what: str, cause: str) -> None:
        self.say(f"{what} is left to {self._engine}: {cause}")

    @functools.cached_property
    def library(self) -> ModuleType | None:
        import torch

        try:
            gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
            if not getattr(gpu, "gcnArchName", "").startswith(ARCH):
                raise InputError(f"the GPU, {gpu.name}, is not a {ARCH}")
            library = _imported(self._path, f"mxfp4_library_{self.digest}")
            if not hasattr(library, "listed_batch"):
                raise InputError("it is not what `mxfp4-bundle build --target library` makes today")
        except Exception as error:  # whatever the compiler or the file raises
            self.stand_down(f"cannot use {self._path} ({error})")
            return None
        library.ON_UNLISTED.append(self.record_miss)
        return library

    @functools.cached_property
    def losses(self) -> Losses:
        return Losses(self._engine, self._path.read_text("utf-8"), installed_aiter())

    def record_miss(self, op: str, batch: int, *layer: Any) -> None:
        """Logs an unlisted call. The batch is rounded up to a power of two, for a short log."""
        shape = OPS[op].size.of(dict(zip(OPS[op].size.names(), (1, *layer), strict=False)))
        span = Span(shape.at(min(next_power_of_two(batch), shape.most_batch)), 1)
        if span in self._missed:
            return
        self._missed.add(span)
        path = Path(os.environ.get(MISSED_VARIABLE) or self._path.with_suffix(".missed"))
        try:
            log_missed(path, span)
            self.say(
                "shapes that the library lacks go to a log: "
                f"`mxfp4-bundle add --missed {path}` lists them"
            )
        except InputError as error:
            self.say(f"cannot log missed shapes ({error}); set {MISSED_VARIABLE}", logging.WARNING)


def taken_of(layer: Any) -> Taken | None:
    """What the library holds of a layer. None if it took none, or the engine has offloaded it."""
    taken: Taken | None = getattr(layer, "mxfp4_bundle", None)
    if taken and any(not m.is_watching and not m.parameter.is_cuda for m in taken.mirrors.values()):
        for mirror in taken.mirrors.values():
            mirror.release()
        taken = layer.mxfp4_bundle = None
    return taken


def require_signature(owner: type, method: str, *parameters: str) -> None:
    found = tuple(inspect.signature(getattr(owner, method)).parameters)[1:]
    if found != parameters:
        raise TypeError(f"{owner.__name__}.{method} takes ({', '.join(found)})")


def _imported(path: Path, name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    if not (spec and spec.loader and path.is_file()):
        raise InputError("there is no such Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
