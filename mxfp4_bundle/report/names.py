"""Short names for kernels, whose C++ types can fill a line. JSON keeps the whole name."""

import functools
from pathlib import Path

from mxfp4_bundle.bundle import KernelIdentity, spans_in
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.ops.op import OpSize

_LONGEST = 48


def shortened(kernel: str) -> str:
    if len(kernel) > _LONGEST and "<" in kernel:
        kernel = f"{kernel.partition('<')[0]}<...>"
    return kernel if len(kernel) <= _LONGEST else f"...{kernel[3 - _LONGEST :]}"


def kernel_label(file: str, size: object, kernel: str) -> str:
    """With its variant, if the file is a bundle that lists the shape."""
    for span, identity in _declared(file).items():
        if isinstance(size, OpSize) and span.overlaps(Span.of(size)):
            function = kernel.partition("<")[0].rpartition("::")[2]
            return (
                identity.variant
                if function == "gemm"
                else f"{identity.variant}: {shortened(function)}"
            )
    return shortened(kernel)


def _declared(file: str) -> dict[Span, KernelIdentity]:
    try:
        return _read(file, Path(file).stat().st_mtime_ns)
    except OSError:
        return {}


@functools.lru_cache(4)
def _read(file: str, modified: int) -> dict[Span, KernelIdentity]:
    return spans_in(Path(file).read_text("utf-8", "replace"))
