"""The GPU that the stand-ins drive: the emulator, and a record of what one call did on it."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.emulator import Device, Dim3, Launch, Run

Runner = Callable[[Device, Launch], Run]


@dataclass
class Activity:
    """What happened during an import or a call."""

    launches: list[tuple[Launch, Run]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    gemm_stand_ins: list[str] = field(default_factory=list)
    torch_kernels: list[str] = field(default_factory=list)  # each would be a launch on a GPU
    is_cut_short: bool = False  # a launch did not finish, so nothing after it means anything
    result: Any = None


class EmulatedGpu:
    def __init__(self, device: Device, runner: Runner = Device.run) -> None:
        self.device = device
        self.activity = Activity()
        self._runner = runner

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
        if self.activity.is_cut_short:
            return
        launch = Launch(
            code, code.kernels[kernel], grid, block, shared_bytes, arguments, is_vendor_code
        )
        run = self._runner(self.device, launch)
        self.activity.launches.append((launch, run))
        self.activity.findings += run.findings
        self.activity.is_cut_short = not run.finished

    def symbol_address(self, code: CodeObject, name: str) -> int:
        return self.device.symbol_address(code, name)

    def malloc(self, size: int) -> int:
        return self.device.allocate(size, "a hipMalloc allocation").address

    def free(self, address: int) -> None:
        if allocation := self.device.allocation_at(address):
            self.device.free(allocation)

    def fill(self, address: int, pattern: bytes, count: int) -> None:
        self.activity.torch_kernels.append("memset")
        self.copy(address, np.frombuffer(data := pattern * count, np.uint8).ctypes.data, len(data))

    def copy(self, destination: int, source: int, size: int) -> None:
        shadows: list[Any] = []
        for address in (destination, source):
            allocation = self.device.allocation_at(address)
            start = address - allocation.address if allocation else 0
            if allocation and start + size > allocation.size:
                place = f"offset {start} of {allocation.name}, which holds {allocation.size} bytes"
                return self.report(
                    "out-of-bounds", f"a memcpy or memset covers {size} bytes at {place}"
                )
            shadows.append(allocation.undefined[start : start + size] if allocation else None)
        ctypes.memmove(destination, source, size)
        if shadows[0] is not None:
            shadows[0][:] = 0 if shadows[1] is None else shadows[1]

    def report(self, kind: str, message: str, where: str = "", severity: str = "error") -> None:
        self.activity.findings.append(Finding(kind, message, severity, where))
        self.activity.is_cut_short |= severity == "error" and kind in ("launch", "unsupported")

    def stand_in(self, what: str, is_gemm: bool = False) -> None:
        if is_gemm:
            self.activity.gemm_stand_ins.append(what)
        else:
            self.activity.torch_kernels.append(what)
            self.note(f"{what} was computed by a stand-in on the CPU")

    def note(self, text: str) -> None:
        if text not in self.activity.notes:
            self.activity.notes.append(text)
