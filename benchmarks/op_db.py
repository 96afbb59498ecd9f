"""How many of torch's operators agree with the CPU on the GPU that torch sees.

Usage: mxfp4-bundle run benchmarks/op_db.py [NAME...]

It takes the first sample of each entry in torch's own `op_db`, in fp32 and bf16. Half types are
also allowed the CPU's fp32 result, rounded, since a GPU rounds once. It needs `expecttest`.
"""

import collections
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map

from mxfp4_bundle.backends.program import Program
from mxfp4_bundle.fake_rocm.activity import Activity

# Their results hold no values.
UNINITIALIZED = ("empty", "new_empty")


def moved(value, device, dtype=None):
    if isinstance(value, torch.Tensor):
        is_half = dtype and value.dtype == torch.bfloat16
        return value.detach().to(device, dtype if is_half else None, copy=True)
    if value is torch.bfloat16:
        return dtype or value
    return device if isinstance(value, str | torch.device) and str(value) == "cpu" else value


def call(entry, sample, device, dtype=None):
    given = sample.input, sample.args, sample.kwargs
    first, args, kwargs = tree_map(lambda value: moved(value, device, dtype), given)
    if entry.name == "tensor_split":  # whose indices must be on the CPU
        args = sample.args
    torch.manual_seed(0)
    return tree_map(lambda value: moved(value, "cpu"), entry(first, *args, **kwargs))


def compare(entry, sample, dtype, expected):
    found = call(entry, sample, "cuda")
    if entry.name.startswith(UNINITIALIZED):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        return
    try:
        torch.testing.assert_close(found, expected, equal_nan=True)
    except AssertionError:
        if dtype != torch.bfloat16:
            raise
        wide = call(entry, sample, "cpu", torch.float32)
        torch.testing.assert_close(found, wide, rtol=0.016, atol=0.016, check_dtype=False)


def main():
    warnings.simplefilter("ignore")
    gpu, counts = Program.joined.gpu, collections.Counter()
    gpu.on_news = lambda: None  # each operator is judged here, and not the program as a whole
    for entry in op_db:
        for dtype in (torch.float32, torch.bfloat16):
            if dtype not in entry.dtypes or entry.name not in (sys.argv[1:] or [entry.name]):
                continue
            try:
                sample = next(iter(entry.sample_inputs("cpu", dtype)))
                expected = call(entry, sample, "cpu")
            except Exception:
                continue  # the CPU has no answer
            gpu.activity, outcome, cause = Activity(), "agree", ""
            try:
                compare(entry, sample, dtype, expected)
            except Exception as error:
                outcome, cause = "differ", f"{type(error).__name__}: {error}"
            for finding in gpu.activity.findings[:1]:
                outcome = "unjudged" if finding.kind == "unsupported" else "differ"
                cause = finding.message
            counts[outcome] += 1
            if cause:
                print(outcome, entry.name, entry.variant_test_name, dtype, repr(cause[:200]))
    gpu.activity = Activity()
    print(dict(counts), f"{counts['agree'] / counts.total():.1%} agree")
    return bool(counts["differ"])


if __name__ == "__main__":
    sys.exit(main())
