"""aiter's logger, chip detection and operator registration."""

import logging
from collections.abc import Callable
from typing import Any

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.hardware import ARCH

__all__ = ["get_cu_num", "get_gfx", "get_gfx_list", "logger", "torch_compile_guard"]

logger = logging.getLogger("aiter")


def get_gfx() -> str:
    return ARCH


def get_gfx_list() -> list[str]:
    return [ARCH]


def get_cu_num() -> int:
    return hardware.COMPUTE_UNITS


def torch_compile_guard(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    return lambda function: function
