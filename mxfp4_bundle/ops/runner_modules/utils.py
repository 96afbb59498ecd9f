"""The part of the runner's `utils` module that submissions import."""

import random
from collections.abc import Callable
from typing import Any

import torch

Check = Callable[[Any, torch.Tensor], tuple[bool, str]]


def set_seed(seed: int = 42) -> None:
    random.seed(seed)
    torch.manual_seed(seed)


def get_device(use_cuda: bool = True) -> torch.device:
    return torch.device("cuda" if use_cuda else "cpu")


def make_match_reference(reference: Callable[[Any], torch.Tensor], **tolerances: float) -> Check:
    def check(data: Any, output: torch.Tensor) -> tuple[bool, str]:
        close = torch.isclose(output.float(), reference(data).float(), **tolerances)  # type: ignore[arg-type]
        wrong = int((~close).sum())
        return not wrong, f"Number of mismatched elements: {wrong}" if wrong else ""

    return check


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    raise ModuleNotFoundError(name=f"utils.{name}")
