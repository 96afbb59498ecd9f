"""Stands in for AMD's aiter, which cannot be imported without ROCm and a GPU."""

import os
import sys
from pathlib import Path

from mxfp4_bundle.fake_rocm.aiter import context, folder, importer
from mxfp4_bundle.fake_rocm.aiter_kernels import CHECKOUT_VARIABLE
from mxfp4_bundle.fake_rocm.tensors import TensorMemory


def install(memory: TensorMemory, checkout: Path | None) -> folder.Folder:
    """Serve `aiter` in this process, ahead of any installed one."""
    checkout = checkout and importer.checkout_root(checkout)
    context.bind(memory, checkout)
    os.environ[CHECKOUT_VARIABLE] = str(checkout or "")
    files = folder.Folder(checkout)
    sys.meta_path.insert(0, importer.Importer(checkout, files))
    return files
