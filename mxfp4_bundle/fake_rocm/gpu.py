"""What the stand-ins for HIP, Triton and aiter need from the GPU that they pretend to drive."""

from typing import NoReturn, Protocol

from mxfp4_bundle.codeobject.code_object import CodeObject

Dim3 = tuple[int, int, int]


class Gpu(Protocol):
    """Device addresses are host addresses, and every operation finishes before it returns."""

    def launch(
        self,
        code: CodeObject,
        kernel: str,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        arguments: bytes,
        queue: int = 0,
        is_vendor_code: bool = False,
    ) -> None:
        """Run a kernel. `arguments` is its explicit kernarg block; `grid` counts workgroups."""

    def symbol_address(self, code: CodeObject, name: str) -> int:
        """Where a `__device__` variable lives."""

    def malloc(self, size: int) -> int: ...

    def free(self, address: int) -> None: ...

    def fill(self, address: int, pattern: bytes, count: int) -> None: ...

    def copy(self, destination: int, source: int, size: int) -> None:
        """Either side may be device or host memory."""

    def report(self, kind: str, message: str, where: str = "", severity: str = "error") -> None:
        """Add a finding to the case in progress. The kind `unsupported` makes it unjudged."""

    def refuse(self, reason: str) -> NoReturn:
        """Stop the file at something that is not modelled."""

    def stand_in(self, what: str, is_gemm: bool = False) -> None:
        """Say that `what` was computed on the CPU. A GEMM computed so makes the case unjudged."""

    def note(self, text: str) -> None:
        """Tell the user something about the case in progress that is no fault."""
