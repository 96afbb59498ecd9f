"""What the stand-in functions act on. It is global because aiter's signatures have no room."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu

gpu: EmulatedGpu
refuse: Callable[[str], NoReturn]
checkout: Path | None


def bind(emulated: EmulatedGpu, folder: Path | None) -> None:
    global gpu, refuse, checkout
    gpu, refuse, checkout = emulated, emulated.refuse, folder


def refuse_missing(name: str) -> NoReturn:
    advice = (
        "the checkout lacks it, or it is native code"
        if checkout
        else "if it is Python or Triton code, name a checkout of ROCm/aiter with --aiter DIR"
    )
    refuse(f"{name} has no stand-in; {advice}")
