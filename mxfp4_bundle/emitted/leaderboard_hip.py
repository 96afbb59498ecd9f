"""How a submission builds and loads its HIP source."""

import ctypes

from mxfp4_bundle.emitted.compiling import build_hip


def load_hip(name: str, source: str, flags: list[str]) -> ctypes.CDLL:
    return ctypes.CDLL(str(build_hip(name, source, flags)))
