"""hipcc, hiprtc and the module API, driven through subprocess and ctypes."""

import ctypes
import os
import struct
import subprocess
from ctypes import byref, c_char_p, c_size_t, c_void_p
from pathlib import Path

SOURCE = """#include <hip/hip_runtime.h>
extern "C" __global__ void mark(int* to, int value) {
  to[threadIdx.x] = value;
}
extern "C" void run() { mark<<<11, 64>>>(nullptr, 1); }
"""
RTC_SOURCE = b"""typedef unsigned long long uint64_t;
#include "factor.h"
template <int N> __global__ void times(uint64_t* to) { *to = N * FACTOR * threadIdx.x; }
"""

hip = ctypes.CDLL("/opt/rocm/lib/libamdhip64.so.7")
rtc = ctypes.CDLL("libhiprtc.so")
RESULT = {}


def function_of(module, name):
    function = c_void_p()
    assert hip.hipModuleGetFunction(byref(function), module, name) == 0
    return function


def launch(function, blocks, parameters=None, extra=None):
    return hip.hipModuleLaunchKernel(function, blocks, 1, 1, 64, 1, 1, 0, None, parameters, extra)


def pointers(*values):
    array = (c_void_p * len(values))(*map(ctypes.addressof, values))
    array.values = values  # keeps them alive
    return array


Path("mark.hip").write_text(SOURCE)
subprocess.run(["/opt/rocm/bin/hipcc", "-fPIC", "-shared", "mark.hip", "-o", "a.so"], check=True)
ctypes.CDLL("./a.so").run()

flags = "--genco --offload-arch=gfx950 -Xoffload-linker --lto-O3"
assert os.system(f"hipcc {flags} mark.hip -o mark.co") == 0
module = c_void_p()
assert hip.hipModuleLoad(byref(module), b"mark.co") == 0
mark = function_of(module, b"mark")
launch(mark, 12, parameters=pointers(c_void_p(0x2000), ctypes.c_int(2)))
block, size = ctypes.create_string_buffer(struct.pack("<Qi", 0x3000, 3)), c_size_t(12)
launch(mark, 13, extra=(c_void_p * 5)(1, ctypes.addressof(block), 2, ctypes.addressof(size), 3))
RESULT["no such kernel"] = hip.hipModuleGetFunction(byref(c_void_p()), module, b"absent")

subprocess.run("$ROCM_PATH/bin/hipcc --genco --offload-arch=gfx942 mark.hip -o old.co", shell=True)
RESULT["gfx942"] = hip.hipModuleLoad(byref(c_void_p()), b"old.co")
RESULT["no code"] = hip.hipModuleLoadData(byref(c_void_p()), b"not a code object")

Path("broken.hip").write_text(SOURCE.replace("= value", "= valeu"))
broken = subprocess.run(["hipcc", "-c", "broken.hip"], capture_output=True, text=True)
RESULT["broken"] = [broken.returncode, broken.stderr]

program, lowered = c_void_p(), c_char_p()
headers, names = (c_char_p * 1)(b"#define FACTOR 3"), (c_char_p * 1)(b"factor.h")
assert rtc.hiprtcCreateProgram(byref(program), RTC_SOURCE, b"times.hip", 1, headers, names) == 0
assert rtc.hiprtcAddNameExpression(program, b"times<5>") == 0
assert rtc.hiprtcCompileProgram(program, 1, (c_char_p * 1)(b"--offload-arch=gfx950")) == 0
assert rtc.hiprtcGetLoweredName(program, b"times<5>", byref(lowered)) == 0
rtc.hiprtcGetCodeSize(program, byref(size))
image = ctypes.create_string_buffer(size.value)
rtc.hiprtcGetCode(program, image)
assert hip.hipModuleLoadData(byref(module), image) == 0
launch(function_of(module, lowered), 14, parameters=pointers(c_void_p(0x4000)))
