"""Runs a submission against the HIP stand-ins and a GPU that only takes notes.

Usage: recorder.py SUBMISSION OUTPUT. The submission's global `RESULT` is saved with the notes.
"""

import ctypes
import json
import os
import runpy
import sys
from pathlib import Path

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.fake_rocm import hip
from mxfp4_bundle.fake_rocm.queues import Queues


class RecordingGpu:
    def __init__(self):
        self.launches, self.findings, self.freed = [], [], []
        self.blocks, self.variables = [], {}
        self.queues = Queues(self.findings.append)

    def launch(
        self, code, kernel, grid, block, shared_bytes, arguments, queue=0, is_vendor_code=False
    ):
        name = code.kernels[kernel].display_name
        if name == "beyond_the_emulator":
            raise UnjudgedError("v_new_opcode is not modelled")
        if name == "breaks_the_emulator":
            raise ZeroDivisionError("by design")
        start, size = code.symbols[kernel]
        stores = [
            [str(frame) for frame in code.frames(address)]
            for address, _, text in code.listing
            if start <= address < start + size and text.startswith("global_store")
        ]
        self.launches.append(
            {"kernel": name, "grid": grid, "block": block, "shared_bytes": shared_bytes}
            | {"arguments": arguments.hex(), "queue": queue, "stores": stores}
        )

    def symbol_address(self, code, name):
        if (code, name) not in self.variables:
            address, size = code.symbols[name]
            self.variables[code, name] = self.malloc(size)
            ctypes.memmove(self.variables[code, name], code.image[address : address + size], size)
        return self.variables[code, name]

    def malloc(self, size):
        self.blocks.append(ctypes.create_string_buffer(size))
        return ctypes.addressof(self.blocks[-1])

    def free(self, address):
        self.freed.append(address)

    def fill(self, address, pattern, count, stream):
        ctypes.memmove(address, pattern * count, len(pattern) * count)

    def copy(self, destination, source, size, stream):
        ctypes.memmove(destination, source, size)

    def report(self, kind, message, where="", severity="error"):
        self.findings.append(
            {"kind": kind, "message": message, "where": where, "severity": severity}
        )


if __name__ == "__main__":
    submission, output = map(Path, sys.argv[1:])
    gpu = RecordingGpu()
    hip.install(gpu)
    result = runpy.run_path(str(submission)).get("RESULT")
    notes = {"launches": gpu.launches, "findings": gpu.findings, "freed": gpu.freed}
    output.write_text(json.dumps(notes | {"result": result}))
    os._exit(0)  # spares the seconds that torch takes to shut down
