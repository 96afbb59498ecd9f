"""Stands in for AMD's aiter, which cannot be imported without ROCm and a GPU."""

import os
from pathlib import Path

from mxfp4_bundle.fake_rocm import patching
from mxfp4_bundle.fake_rocm.aiter import context, folder, importer
from mxfp4_bundle.fake_rocm.aiter_kernels import CHECKOUT_VARIABLE, checkout_root
from mxfp4_bundle.fake_rocm.torch_gpu.memory import TensorMemory


def install(memory: TensorMemory, checkout: Path | None) -> folder.Folder:
    """Serve `aiter` in this process, ahead of any installed one."""
    checkout = checkout and checkout_root(checkout)
    context.bind(memory, checkout)
    os.environ[CHECKOUT_VARIABLE] = str(checkout or "")
    files = folder.Folder(checkout, is_copied=not memory.gpu.runs_a_program)
    patching.add_finder(importer.Importer(files))
    return files
