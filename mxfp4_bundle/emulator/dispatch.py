"""A kernel launch, and the parts of the AMDHSA ABI that the runtime fills in for it."""

import math
import struct
from dataclasses import dataclass

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.numbers import round_up
from mxfp4_bundle.codeobject.code_object import CodeObject, Kernel

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class Launch:
    code: CodeObject
    kernel: Kernel
    grid: Dim3  # in workgroups
    block: Dim3
    shared_bytes: int = 0  # dynamic LDS
    arguments: bytes = b""
    is_vendor_code: bool = False

    @property
    def workgroups(self) -> int:
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def lds_bytes(self) -> int:
        return self._descriptor_word(0) + self.shared_bytes

    @property
    def vector_registers(self) -> int:
        """VGPRs and AGPRs together, as the hardware allocates them."""
        return 8 * (self._descriptor_word(48) % 64 + 1)

    @property
    def workgroups_per_cu(self) -> int:
        return hardware.workgroups_per_cu(self.threads, self.vector_registers, self.lds_bytes)

    @property
    def preloads_arguments(self) -> bool:
        return self._descriptor_word(56) >> 16 & 127 != 0

    def _descriptor_word(self, offset: int) -> int:
        return struct.unpack_from("<I", self.code.image, self.kernel.descriptor_address + offset)[0]

    def refusal(self) -> str | None:
        """Why the runtime would not start it."""
        most = min(self.kernel.max_threads or math.inf, hardware.MAX_WORKGROUP_THREADS)
        if min(*self.grid, *self.block) < 1:
            return f"grid {self.grid} and block {self.block} must be at least 1 on every axis"
        if self.threads > most:
            return f"block {self.block} has {self.threads} threads; this kernel allows {most}"
        if any(groups * size >= 2**32 for groups, size in zip(self.grid, self.block, strict=True)):
            return f"grid {self.grid} of block {self.block} has 2^32 or more threads on one axis"
        if self.lds_bytes > hardware.LDS_BYTES:
            return f"needs {self.lds_bytes:,} bytes of LDS; a CU has {hardware.LDS_BYTES:,}"
        if not self.workgroups_per_cu:
            return f"{self.threads} threads of {self.vector_registers} registers do not fit a CU"
        return None

    @property
    def calls_the_host(self) -> bool:
        return any(each.kind == "hidden_hostcall_buffer" for each in self.kernel.arguments)

    def kernarg_segment(self, hostcall_buffer: int) -> bytes:
        """The arguments and then the hidden ones, padded because scalar loads read ahead."""
        size = round_up(max(self.kernel.kernarg_bytes, len(self.arguments)), 64) + 64
        segment = bytearray(self.arguments.ljust(size, b"\0"))
        hidden = {"hidden_grid_dims": 3, "hidden_dynamic_lds_size": self.shared_bytes}
        hidden["hidden_hostcall_buffer"] = hostcall_buffer
        for axis, groups, threads in zip("xyz", self.grid, self.block, strict=True):
            hidden |= {f"hidden_block_count_{axis}": groups, f"hidden_group_size_{axis}": threads}
        for argument in self.kernel.arguments:
            if argument.kind in hidden:
                value = hidden[argument.kind].to_bytes(argument.size, "little")
                segment[argument.offset : argument.offset + argument.size] = value
        return bytes(segment)

    def packet(self) -> bytes:
        """The HSA dispatch packet, from which older code reads its geometry."""
        threads = (groups * size for groups, size in zip(self.grid, self.block, strict=True))
        sizes = (self.kernel.scratch_bytes, self.lds_bytes)
        return struct.pack("<6H5I32x", 2, 3, *self.block, 0, *threads, *sizes)
