"""Runs a submission against the HIP stand-ins and a GPU that only notes its launches.

Usage: recorder.py SUBMISSION OUTPUT. The submission's global `RESULT` is saved with the notes.
"""

import json
import os
import runpy
import sys
from pathlib import Path

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.emulator import Device
from mxfp4_bundle.fake_rocm import machine
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu


class RecordingGpu(EmulatedGpu):
    def __init__(self):
        super().__init__(Device())
        self.launches, self.freed = [], []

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

    def free(self, allocation):
        self.freed.append(allocation.address)


if __name__ == "__main__":
    submission, output = map(Path, sys.argv[1:])
    gpu = RecordingGpu()
    machine.install(gpu, None)
    result = runpy.run_path(str(submission)).get("RESULT")
    findings = list(map(vars, gpu.activity.findings))
    notes = {"launches": gpu.launches, "findings": findings, "freed": gpu.freed}
    output.write_text(json.dumps(notes | {"result": result}))
    os._exit(0)  # spares the seconds that torch takes to shut down
