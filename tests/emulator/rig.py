"""Compiles test kernels and runs them on NumPy arrays."""

import functools
import struct
from pathlib import Path

import numpy as np

from mxfp4_bundle.emulator import Device, Launch
from mxfp4_bundle.toolchain.device import compile_device

SOURCES = Path(__file__).with_name("sources")
LANES = np.arange(64)


@functools.cache
def build(source, *flags):
    return compile_device(source, [f"-I{SOURCES}", *flags])


def build_file(name, *flags):
    return build((SOURCES / name).read_text(), *flags)


def launch(code, name, *arguments, grid=(1, 1, 1), block=(64, 1, 1), shared=0):
    """Arrays are passed by address and updated in place; bytes are passed as they are."""
    device = Device()
    uploads, packed = [], b""
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            uploads.append((argument, device.upload(argument.tobytes(), "an array")))
            argument = struct.pack("<Q", uploads[-1][1].address)
        packed += argument
    run = device.run(Launch(code, code.kernels[name], grid, block, shared, packed))
    findings = list(run.findings)
    for array, allocation in uploads:
        array[...] = allocation.data.view(array.dtype).reshape(array.shape)
        for offset in np.flatnonzero(allocation.undefined)[:1]:
            findings.append(device.explain_undefined(allocation.address + int(offset)))
    return findings


def run_clean(code, name, *arguments, **geometry):
    findings = launch(code, name, *arguments, **geometry)
    assert not findings, findings


def random_words(seed, *shape):
    return np.random.default_rng(seed).integers(0, 2**32, shape, dtype=np.uint32)


def assembly_kernels(snippets):
    """One kernel for each snippet of assembly; see sources/snippet.hpp."""
    kernels = (
        f'SNIPPET(snippet{number}, R"({text.replace(";", chr(10))})")'
        for number, text in enumerate(snippets)
    )
    return build("\n".join(['#include "snippet.hpp"', *kernels]))


def run_snippet(snippets, text, words, memory=None):
    """The findings, and v10 to v13 as rows. All of `snippets` share one compile."""
    kernel = f"snippet{list(snippets).index(text)}"
    registers = np.ascontiguousarray(np.array(words, np.uint32).T)
    memory = np.zeros(1, np.uint32) if memory is None else memory
    return launch(assembly_kernels(snippets), kernel, registers, memory), registers.T


def build_builtins(calls):
    kernels = (f"BUILTIN(call{i}, __builtin_amdgcn_{text})" for i, text in enumerate(calls))
    return build("\n".join(['#include "builtins.hpp"', *kernels]))


def run_builtin(calls, call, a, b, c, scales):
    """The new `c`; see sources/builtins.hpp. All of `calls` share one compile."""
    code = build_builtins(calls)
    arrays = [np.pad(x, [(0, 0), (0, 32 - x.shape[1])]).astype(np.uint32) for x in (a, b, c)]
    run_clean(code, f"call{calls.index(call)}", *arrays, scales.astype(np.uint32))
    return arrays[2]
