"""Turns a config into one self-contained Python file."""

from mxfp4_bundle.bundle.config import TARGETS
from mxfp4_bundle.bundle.identity import KernelIdentity, kernel_id, kernels_in, shapes_in, spans_in
from mxfp4_bundle.bundle.rendering import render, render_draft

__all__ = [
    "TARGETS",
    "KernelIdentity",
    "kernel_id",
    "kernels_in",
    "render",
    "render_draft",
    "shapes_in",
    "spans_in",
]
