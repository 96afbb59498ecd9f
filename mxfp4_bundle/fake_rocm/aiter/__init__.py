"""Stands in for AMD's aiter, which cannot be imported without ROCm and a GPU."""

import os
import sys
from pathlib import Path

from mxfp4_bundle.fake_rocm.aiter import context, folder, importer
from mxfp4_bundle.fake_rocm.aiter_kernels import CHECKOUT_VARIABLE, checkout_root
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu


def install(gpu: EmulatedGpu, checkout: Path | None) -> folder.AiterFolder:
    """Serve `aiter` in this process, ahead of any installed one."""
    checkout = checkout and checkout_root(checkout)
    context.bind(gpu, checkout)
    os.environ[CHECKOUT_VARIABLE] = str(checkout or "")
    files = folder.AiterFolder(checkout, is_copied=not gpu.runs_a_program)
    sys.meta_path.insert(0, importer.Importer(files))
    return files
