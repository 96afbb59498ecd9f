"""Compiles a bundle's HIP source."""

import os
from typing import Any

from torch.utils import cpp_extension


def build_hip(name: str, source: str, flags: list[str], **options: Any) -> str:
    """Compiles a shared library. torch's cache knows only `name`, so that must hash the rest."""
    # Without this, torch compiles for every GPU that its wheel knows.
    os.environ["PYTORCH_ROCM_ARCH"] = "gfx950"
    return cpp_extension.load_inline(
        name=name,
        cpp_sources="",
        cuda_sources=source,
        extra_cuda_cflags=flags,
        no_implicit_headers=True,
        is_python_module=False,
        **options,
    )
