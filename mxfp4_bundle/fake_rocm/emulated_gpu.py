"""The GPU that the stand-ins drive: the emulator, and a record of what one call did on it."""

import ctypes
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.emulator import Device, Dim3, Launch, Run
from mxfp4_bundle.fake_rocm.activity import Activity

Runner = Callable[[Device, Launch], Run]


class EmulatedGpu:
    def __init__(self, device: Device, runner: Runner = Device.run) -> None:
        self.device = device
        self.activity = Activity()
        self.is_output_hidden = False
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
        if run.print_count:
            self._print(run)

    def _print(self, run: Run) -> None:
        print(*run.printed, sep="", end="", flush=True)
        if (hidden := run.print_count - len(run.printed)) > 0:
            print(f"[{hidden:,} more calls of printf in this launch are not shown]", flush=True)
        if self.is_output_hidden:
            self.note("a kernel printed something; --show-output shows it")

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

    def refuse(self, reason: str) -> NoReturn:
        self.activity.refuse(reason)

    def stand_in(self, what: str, is_gemm: bool = False) -> None:
        if is_gemm:
            self.activity.gemm_stand_ins.append(what)
        else:
            self.activity.torch_kernels.append(what)
            self.note(f"{what} was computed by a stand-in on the CPU")

    def note(self, text: str) -> None:
        if text not in self.activity.notes:
            self.activity.notes.append(text)
