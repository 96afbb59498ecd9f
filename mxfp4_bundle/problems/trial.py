"""A trial is one call's inputs, and the check of what the call returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch


@dataclass(frozen=True)
class Role:
    """What one tensor among the inputs is for."""

    name: str
    is_read_only: bool = False
    is_weight: bool = True  # a file may keep something that it derived from it
    padding: torch.Tensor | None = None  # a set bit for each bit that holds no value
    is_window: bool = False  # its bytes repeat one another, and the file gets a contiguous copy

    def placed(self, values: torch.Tensor) -> torch.Tensor:
        """A tensor with the layout that the file gets."""
        return (
            torch.empty(values.shape, dtype=values.dtype, device="meta")
            if self.is_window
            else values
        )

    def bytes_of(self, tensor: torch.Tensor) -> torch.Tensor:
        """The bytes to copy between the values and the file's tensor."""
        return tensor.data.view(torch.uint8) if self.is_window else storage_bytes(tensor)


@dataclass(frozen=True)
class Mismatch:
    message: str
    count: int = 0
    elements: str = "the result"  # which are wrong, in words
    is_of_form: bool = False  # the type or size is wrong, so no value was compared


class Unusual(NamedTuple):
    """Values that the leaderboard never sends."""

    trial: "Trial"
    values: str  # in words
    is_remote: bool = False  # no model is likely to have them either


class Trial(ABC):
    least_products = 0  # multiplications that no right answer can do without
    author = ""  # of the expected result, once it has been computed

    @abstractmethod
    def inputs(self) -> Any:
        """Tensors in tuples, lists and dicts. A `meta` tensor stands for zeros."""

    def roles(self, inputs: Any) -> list[Role]:
        return [Role(name) for name, _ in named_tensors(inputs, "data")]

    @abstractmethod
    def compare(self, output: Any, skip: torch.Tensor | None = None) -> Mismatch | None:
        """What is wrong with an output, if anything.

        `skip` marks the elements of a lone tensor that need no further report.
        """

    def explain(self, output: Any) -> str | None:
        """A mistake that would give exactly this wrong output, or else its pattern."""
        return None

    @abstractmethod
    def varied(self, step: int) -> "Trial":
        """Other values of the same kind, different for each step."""

    def with_edges(self) -> "Trial":
        """This trial with the edge cases that such values hit sooner or later."""
        return self

    def without_edges(self) -> tuple["Trial", str] | None:
        """Other values that take this trial's path through a file, and what the edges are."""
        return None

    def unusual(self) -> Iterator[list[Unusual]]:
        """Ladders of values, each from the hardest down."""
        return iter(())

    def arrays(self, output: Any) -> dict[str, np.ndarray]:
        """What `--keep` saves."""
        tensors = [*named_tensors(self.inputs(), "data"), *named_tensors(output, "output")]
        return {name: as_array(tensor) for name, tensor in tensors}


def named_tensors(tree: Any, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(tree, torch.Tensor):
        yield name, tree
    elif isinstance(tree, dict | list | tuple):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from named_tensors(branch, f"{name}[{key!r}]")


def tensors_of(tree: Any) -> list[torch.Tensor]:
    return [tensor for _, tensor in named_tensors(tree)]


def with_tensors(tree: Any, tensors: Iterator[torch.Tensor]) -> Any:
    """The same tree, with these in place of its own."""
    if isinstance(tree, torch.Tensor):
        return next(tensors)
    if isinstance(tree, dict):
        return {key: with_tensors(branch, tensors) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        branches = [with_tensors(branch, tensors) for branch in tree]
        return branches if isinstance(tree, list) else tuple(branches)
    return tree


def cloned(tree: Any) -> Any:
    def clone(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dtype == torch.float4_e2m1fn_x2:  # torch has few operations on it
            return tensor.view(torch.uint8).clone().view(tensor.dtype)
        return tensor.detach().clone()

    return with_tensors(tree, map(clone, tensors_of(tree)))


def storage_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """All the memory behind a tensor. A write through this leaves its version as it was."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """The tensor in NumPy, as bit patterns for a type that NumPy lacks."""
    tensor = tensor.detach()
    if tensor.is_floating_point() and tensor.element_size() <= 2 and tensor.dtype != torch.float16:
        tensor = tensor.view(torch.uint8 if tensor.element_size() == 1 else torch.uint16)
    return tensor.cpu().numpy()
