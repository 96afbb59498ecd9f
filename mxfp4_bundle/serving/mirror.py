"""Keeps the library's shuffled weights true to an engine's parameters, however those change.

Engines write weights in a dozen ways, and many run no step afterwards that a plugin could hook.
All of them go through torch. So the parameter itself is watched: whatever reads it gets the values
that the engine expects, and whatever writes it updates the shuffled tensor. That one never moves,
because captured graphs hold its address.
"""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mxfp4_bundle.fake_rocm import private

Shuffle = Callable[[Tensor], Tensor]

_MIRRORS: "weakref.WeakValueDictionary[int, Mirror]" = weakref.WeakValueDictionary()  # by storage
_LOCK = threading.RLock()  # loaders write a layer's shards from several threads
# These take the memory as it lies, so they get a copy.
_EXPORTS = {"__deepcopy__", "__reduce_ex__", "__dlpack__"}


class Mirror:
    """A shuffled tensor that follows every write to an engine's parameter.

    With `unshuffle`, the shuffled tensor takes the parameter's own memory.
    """

    def __init__(self, parameter: Tensor, shuffle: Shuffle, unshuffle: Shuffle | None) -> None:
        self.parameter, self._shuffle, self._unshuffle = parameter, shuffle, unshuffle
        self.memory = _plain(parameter)
        shuffled = shuffle(self.memory).clone()
        self.shuffled = self.memory.view(shuffled.shape).copy_(shuffled) if unshuffle else shuffled
        self.is_copy, self.is_watching = unshuffle is None, True
        _MIRRORS[_storage_of(parameter)] = self
        _watched(parameter)

    def read(self) -> Tensor:
        """The parameter's values."""
        if self._unshuffle is None:
            return self.memory
        return self._unshuffle(self.shuffled).clone(memory_format=torch.contiguous_format)

    def write(self, values: Tensor) -> None:
        if self._unshuffle is None and values is not self.memory:
            self.memory.copy_(values)
        self.shuffled.copy_(self._shuffle(values).clone())
        if not torch.cuda.is_current_stream_capturing():  # the next write may use another stream
            torch.cuda.current_stream().synchronize()

    def release(self) -> None:
        """Hands the memory back, in the engine's own layout."""
        if self.is_watching:
            self.memory.copy_(self.read())
            self.is_watching = False
            del _MIRRORS[_storage_of(self.memory)]

    def follow(self, parameter: Tensor) -> None:
        """Takes the values that a reload has left, in this parameter or in a new one."""
        self.write(parameter.detach().clone().view(torch.uint8))
        if not self.is_watching:
            self.parameter.data = self.memory.view(self.parameter.dtype)
            self.is_watching, _MIRRORS[_storage_of(self.memory)] = True, self


class _Watched(Tensor):
    """A mirrored parameter, or a view of one."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        with private.no_subclasses():
            if torch.compiler.is_compiling():
                return func(*args, **kwargs)
            if name in ("__set__", "set_") and (mirror := _mirror_of(args[0])):
                return _rebind(mirror, func, args, kwargs)
            if name == "__get__":  # which touches no value, and is asked in every step
                result = func(*args)
            else:
                with _Translating():
                    result = args[0].clone() if name in _EXPORTS else func(*args, **kwargs)
            if name in _EXPORTS:
                return func(result, *args[1:], **kwargs)
            return private.tree_map_only(Tensor, _watched, result)


def _rebind(mirror: Mirror, func: Any, args: Any, kwargs: Any) -> Any:
    """Treats `parameter.data = new` as a write, unless it changes the layout."""
    old, new = args[0], args[1] if len(args) == 2 else None
    is_data = func.__name__ == "set_" or func.__self__.__name__ == "data"
    if is_data and old is mirror.parameter:
        if isinstance(new, Tensor) and _layout(new) == _layout(old):
            with _Translating():
                return old.detach().copy_(new)
        mirror.release()
    return func(*args, **kwargs)


class _Translating(private.TorchDispatchMode):
    """Runs each operation on the values that the engine expects."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view:
            with self:  # `to` and `contiguous` count as views, and may yet copy
                result = func.decompose(*args, **kwargs)
            return func(*args, **kwargs) if result is NotImplemented else result
        with _LOCK:
            read = functools.cache(Mirror.read)
            originals: dict[int, Tensor] = {}

            def expected(tensor: Tensor) -> Tensor:
                if not (mirror := _mirror_of(tensor)):
                    return tensor
                whole = read(mirror).view(-1).view(tensor.dtype)
                view = whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
                originals[id(view)] = tensor
                return view

            translated, keywords = private.tree_map_only(Tensor, expected, (args, kwargs))
            result = func(*translated, **keywords)
            for mirror in {_mirror_of(each) for each in _written(func, args, kwargs)}:
                if mirror:
                    mirror.write(read(mirror))
        return private.tree_map_only(Tensor, lambda each: originals.get(id(each), each), result)


def _written(func: Any, args: Any, kwargs: Any) -> list[Tensor]:
    """A collective does not say what it writes."""
    arguments = private.schema_of(func).arguments
    given = dict(zip((each.name for each in arguments), args, strict=False)) | kwargs
    marked = [given.get(a.name) for a in arguments if a.alias_info and a.alias_info.is_write]
    leaves = private.tree_leaves(given if func.namespace == "c10d" else marked)
    return [each for each in leaves if isinstance(each, Tensor)]


def _watched(tensor: Tensor) -> Tensor:
    if not isinstance(tensor, _Watched) and _mirror_of(tensor):
        tensor.__class__ = _watched_class(type(tensor))
    return tensor


@functools.cache
def _watched_class(kind: type) -> type:
    return _Watched if kind is Tensor else type(kind.__name__, (_Watched, kind), {})


def _mirror_of(tensor: Tensor) -> Mirror | None:
    return _MIRRORS.get(_storage_of(tensor)) if tensor.layout == torch.strided else None


def _storage_of(tensor: Tensor) -> int:
    return private.storage_handle.__get__(tensor.untyped_storage())


def _plain(tensor: Tensor) -> Tensor:
    """Its bytes, which nothing watches."""
    with private.no_subclasses():
        return tensor.data.view(torch.uint8)


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device
