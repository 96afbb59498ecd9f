"""Stands in for AMD's aiter, which cannot be imported without ROCm and a GPU."""

import os
import sys
from pathlib import Path

from mxfp4_bundle.fake_rocm.aiter import context, folder, importer
from mxfp4_bundle.fake_rocm.aiter_kernels import CHECKOUT_VARIABLE, ON_THE_RUNNER
from mxfp4_bundle.fake_rocm.refusal import Refusal
from mxfp4_bundle.fake_rocm.tensors import TensorMemory


def install(memory: TensorMemory, refuse: Refusal, checkout: Path | None, submission: Path) -> None:
    """Serve `aiter` in this process, ahead of any installed one."""
    checkout = checkout and importer.checkout_root(checkout)
    context.bind(memory, refuse, checkout)
    os.environ[CHECKOUT_VARIABLE] = str(checkout or "")
    files = folder.Folder(checkout)
    if ON_THE_RUNNER.encode() in submission.read_bytes():  # other files keep the real `open`
        files.serve_runners_path()
    sys.meta_path.insert(0, importer.Importer(checkout, files))
