"""Lets FlyDSL compile for gfx950 and launch on the emulator, once a file imports it."""

import linecache
import os
import sys
import traceback
from pathlib import Path

from mxfp4_bundle.base import hardware, scratch
from mxfp4_bundle.base.cache import lent
from mxfp4_bundle.base.locations import users_lines
from mxfp4_bundle.fake_rocm import patching
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.hip.library import ROCMS_NAME
from mxfp4_bundle.fake_rocm.hip.runtime import Runtime


def install(gpu: EmulatedGpu, runtime: Runtime) -> None:
    # Without the first it builds for gfx942, silently. The second gives findings their lines.
    os.environ.update(FLYDSL_GPU_ARCH=hardware.ARCH, FLYDSL_DEBUG_ENABLE_DEBUG_INFO="1")

    def adapt(flydsl: object) -> None:
        if ROCMS_NAME in Path("/proc/self/maps").read_text():
            gpu.refuse(
                "FlyDSL would use the HIP runtime that this torch has loaded; use a CPU torch"
            )
        runtime.load(as_rocms=True)
        # Its keys leave out the files and lines that its line tables hold.
        files = [(scratch.lasting_name(f), linecache.getlines(f)) for f, _ in users_lines()]
        os.environ["FLYDSL_RUNTIME_CACHE_DIR"] = str(lent("flydsl", [_version(), files]))

    patching.after_import("flydsl", adapt)


def misfit(error: BaseException) -> str | None:
    """In words, if the error may only mean that the file was written for another release."""
    frames = traceback.extract_tb(error.__traceback__)
    owner = getattr(error, "obj", None)
    names = (getattr(error, "name", ""), getattr(owner, "__name__", ""), type(owner).__module__)
    lacks_a_name = isinstance(error, ImportError | AttributeError) and any(
        str(name).startswith("flydsl") for name in names
    )
    is_raised_there = bool(frames) and "/flydsl/" in frames[-1].filename
    if "flydsl" not in sys.modules or not (lacks_a_name or is_raised_there):
        return None
    return (
        f"FlyDSL {_version()} does not accept the file, which may be written for another release: "
        f"{type(error).__name__}: {str(error)[:3000]}"
    )


def _version() -> str:
    return getattr(sys.modules["flydsl"], "__version__", "")
