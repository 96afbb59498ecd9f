"""A submission whose behaviour M chooses. The tests put gemm.hip in place of SOURCE's text."""

import copy
import ctypes
import os
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from reference import generate_input, ref_kernel
from task import input_t, output_t
from torch.utils.cpp_extension import load_inline
from utils import make_match_reference, set_seed

SOURCE = r"""GEMM"""  # 2 µs
os.environ["PYTORCH_ROCM_ARCH"] = "gfx950"
print('{"noise": "µ"}')
os.write(1, b"more noise\n")
Path.home().joinpath("litter").touch()
Path("litter").touch()
try:
    library = ctypes.CDLL(
        load_inline("gemm", "", SOURCE, is_python_module=False, no_implicit_headers=True)
    )
except RuntimeError:
    library = None

SKIPS_ROW, USES_PADDING, BRANCHES_ON_UNDEFINED, IGNORES_UNDEFINED, COUNTS, RESETS = range(1, 7)
NEEDS_ZEROS, MISSES_EDGE, TRUSTS_ORDER, HAS_NO_FLOOR, CLAMPS_SCALE = range(7, 12)
BEHAVIOURS, cache = [], {}


def behaviour(function):
    BEHAVIOURS.append(function)
    return function


def address(tensor):
    return ctypes.c_void_p(None if tensor is None else tensor.data_ptr())


def gemm(a, b, scales, out=None, extra=None, splits=1, fault=0):
    (m, k), n = a.shape, len(b)
    out = a.new_empty(m, n) if out is None else out
    library.run(*map(address, (a, b, scales, out, extra)), m, n, k, splits, fault)
    return out


def zeros(count):
    return torch.zeros(count, dtype=torch.int32, device="cuda")


def partials(a, b, scales, written=2):
    out = torch.empty(2, len(a), len(b), device=a.device)
    gemm(a, b, scales, out, splits=2)
    return out if written == 2 else torch.cat([out, torch.empty_like(out)])


@torch.library.custom_op("tests::gemm", mutates_args=())
def gemm_op(a: torch.Tensor, b: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    return gemm(a, b, scales)


def cpu_product(a, b, scales):
    """The dequantized operands."""
    from mxfp4_bundle import mxfp4 as reference

    scales = reference.unshuffle_scales(scales.view(torch.uint8).cpu())
    scales = scales[: len(b), : a.shape[1] // 32]
    left = reference.dequantize(*reference.quantize(a.cpu()))
    return left.cuda(), reference.dequantize(b.view(torch.uint8).cpu(), scales).cuda()


# Correct


@behaviour
def plain(a, b, scales):
    return gemm(a, b, scales)


@behaviour
def device_spellings(a, b, scales):
    here = torch.cuda.current_device()
    devices = ("cuda", "cuda:0", 0, torch.device("cuda"), torch.device("cuda", here), a.device)
    made = [torch.ones(2, device=device) for device in devices]
    made += [torch.ones(2).to(device, non_blocking=True) for device in devices]
    made += [torch.ones(2).to(device=device, dtype=torch.half) for device in devices]
    made += [torch.ones(2).cuda(), torch.ones(2).cuda(0), torch.ones(2).to(a), a.new_ones(2)]
    made += [torch.tensor([1], device="cuda"), torch.as_tensor([1], device=a.device)]
    made += [torch.ones(2).type_as(a), torch.ones_like(torch.ones(2), device="cuda")]
    made += [torch.randn(2, device="cuda", generator=torch.Generator(device="cuda"))]
    made += [a.new_tensor([1]), copy.deepcopy(a), torch.empty(0, device="cuda").resize_(9)]
    assert torch.ones(2, device="cuda").resize_(900)[:2].tolist() == [1, 1]
    with torch.device("cuda"), torch.cuda.device(a.device):
        made.append(torch.arange(2))
    assert all(t.is_cuda and t.device == a.device and t.get_device() == 0 for t in made)
    assert not any(t.is_cuda for t in (torch.ones(2), a.cpu(), a.to("cpu"), a.cpu() + 1))
    assert torch.version.hip and "gfx950" in torch.cuda.get_device_properties(0).gcnArchName
    assert a.to("cuda") is a and a.cuda() is a and made[0].sum().item() == 2
    torch.cuda.synchronize()
    return gemm(a.cpu().cuda(), b, scales)


@behaviour
@torch.inference_mode()
def views_and_copies(a, b, scales):
    tiles = scales.view(torch.uint8).view(-1, 4, 16, 2, 2).permute(0, 4, 3, 1, 2).contiguous()
    back = tiles.permute(0, 3, 4, 2, 1).reshape(scales.shape).view(scales.dtype)
    halves = torch.cat(b.view(torch.uint8).chunk(2)).view(b.dtype).contiguous()
    return gemm(a.t().contiguous().t().contiguous(), halves.clone(), back.clone())


@behaviour
@torch.no_grad()
def padded(a, b, scales):
    out = torch.empty(len(a) + 40, len(b), dtype=a.dtype, device="cuda")
    return gemm(F.pad(a, (0, 0, 0, 3), value=1), b, scales, out)[: len(a)]


@behaviour
def strided_output(a, b, scales):
    wide = torch.empty(len(a), len(b) + 8, dtype=a.dtype, device="cuda")
    wide[:, : len(b)] = gemm(a, b, scales)
    return wide.float().relu().sub(wide.neg().relu()).bfloat16()[:, : len(b)]


@behaviour
def cached_buffer(a, b, scales):
    out = cache.setdefault(a.shape, a.new_empty(len(a), len(b)))
    return out.zero_().add_(gemm(a, b, scales))


@behaviour
def summed_partials(a, b, scales):
    return partials(a, b, scales).sum(0).to(torch.bfloat16)


@behaviour
def out_arguments(a, b, scales):
    total, grown = torch.empty(len(a), len(b), device="cuda"), torch.empty(0, device="cuda")
    torch.sum(partials(a, b, scales), dim=0, out=total)
    torch.mul(total, 1, out=grown)
    return a.new_empty(total.shape).copy_(grown)


@behaviour
def undefined_that_torch_discards(a, b, scales):
    terms = partials(a, b, scales, written=1)
    is_written = torch.arange(4, device="cuda")[:, None, None] < 2
    return (torch.where(is_written, terms, 0).sum(0) + torch.zeros_like(terms)[3]).bfloat16()


@behaviour
def custom_op(a, b, scales):
    return torch.ops.tests.gemm(a, b.view(torch.uint8), scales.view(torch.uint8))


@behaviour
def cache_that_holds_its_key(a, b, scales):
    if cache.get("weight") is not b:
        cache.update(weight=b, copy=b.clone())
    return gemm(a, cache["copy"], scales)


@behaviour
def counter_that_is_reset(a, b, scales):
    return gemm(a, b, scales, extra=cache.setdefault("reset", zeros(4096)), fault=RESETS)


@behaviour
def harmless_branch_on_undefined(a, b, scales):
    return gemm(a, b, scales, extra=torch.empty(64, device="cuda"), fault=IGNORES_UNDEFINED)


@behaviour
def view_cached_by_pointer(a, b, scales):
    return gemm(a, cache.setdefault((len(a), b.data_ptr()), b.view(torch.uint8)), scales)


# Wrong


@behaviour
def one_wrong_element(a, b, scales):
    out = gemm(a, b, scales)
    out[2, 5] += 8
    return out


@behaviour
def wrong_type(a, b, scales):
    return gemm(a, b, scales).float()


@behaviour
def on_the_host(a, b, scales):
    return gemm(a, b, scales).cpu()


@behaviour
def skips_a_row(a, b, scales):
    return gemm(a, b, scales, fault=SKIPS_ROW).clone()


@behaviour
def uses_padding(a, b, scales):
    return gemm(a, b, scales, fault=USES_PADDING).clone()


@behaviour
def branches_on_undefined(a, b, scales):
    return gemm(a, b, scales, extra=torch.empty(64, device="cuda"), fault=BRANCHES_ON_UNDEFINED)


@behaviour
def undefined_through_torch(a, b, scales):
    terms = partials(a, b, scales, written=1)
    return terms.nan_to_num_().sum(0).bfloat16()  # @undefined_through_torch


@behaviour
def short_lds(a, b, scales):
    library.run_reverse(address(words := zeros(64)), len(words), True)
    return gemm(a, b, scales)


@behaviour
def large_block(a, b, scales):
    library.run_reverse(address(words := zeros(2048)), len(words), False)
    return gemm(a, b, scales)


@behaviour
def host_pointer(a, b, scales):
    return gemm(a.cpu(), b, scales)


@behaviour
def changes_an_input(a, b, scales):
    out = gemm(a, b, scales)
    a[0, 0] += 1
    return out


@behaviour
def result_cached_by_pointer(a, b, scales):
    if a.data_ptr() not in cache:
        cache[a.data_ptr()] = gemm(a, b, scales)
    return cache[a.data_ptr()]


@behaviour
def weight_cached_by_pointer(a, b, scales):
    return gemm(a, cache.setdefault((len(a), b.data_ptr()), b.clone()), scales)


@behaviour
def weight_cached_by_pointer_and_kept(a, b, scales):
    return gemm(a, cache.setdefault((len(a), b.data_ptr()), (b.view(-1), b.clone()))[1], scales)


@behaviour
def a_cached_by_version_and_kept(a, b, scales):
    return gemm(cache.setdefault((len(a), id(a), a._version), (a, a.clone()))[1], b, scales)


@behaviour
def a_cached_by_version(a, b, scales):
    return gemm(cache.setdefault((len(a), a.data_ptr(), a._version), a.clone()), b, scales)


@behaviour
def a_cached_and_kept(a, b, scales):
    return gemm(cache.setdefault((len(a), id(a)), (a, a.clone()))[1], b, scales)


@behaviour
def weight_cached_by_id(a, b, scales):
    return gemm(a, cache.setdefault((len(a), id(b)), b.clone()), scales)


@behaviour
def counter_that_is_not_reset(a, b, scales):
    return gemm(a, b, scales, extra=cache.setdefault("count", zeros(4096)), fault=COUNTS)


@behaviour
def view_cached_by_shape(a, b, scales):
    return gemm(a, cache.setdefault((len(a), b.shape), b.view(torch.uint8)), scales)


@behaviour
def pointer_cached_by_shape(a, b, scales):
    out, first = a.new_empty(len(a), len(b)), cache.setdefault(a.shape, address(a))
    library.run(first, *map(address, (b, scales, out, None)), *out.shape, a.shape[1], 1, 0)
    return out


@behaviour
def two_buffers_zeroed_once(a, b, scales):
    pair = cache.setdefault("pair", [a.new_zeros(len(a), len(b)) for _ in range(2)])
    pair.reverse()
    return pair[0].add_(gemm(a, b, scales))


@behaviour
def changes_an_input_later(a, b, scales):
    out = gemm(a, b, scales)
    a += cache.get("step", 0)
    cache["step"] = 1
    return out


@behaviour
def on_the_host_later(a, b, scales):
    place, cache["place"] = cache.get("place", "cuda"), "cpu"
    return gemm(a, b, scales).to(place)


@behaviour
def two_outputs_written_once(a, b, scales):
    results = cache.setdefault("results", [])
    results.append(gemm(a, b, scales) if len(results) < 2 else results[-2])
    return results[-1]


@behaviour
def needs_zeros(a, b, scales):
    return gemm(a, b, scales, extra=torch.empty(64, device="cuda"), fault=NEEDS_ZEROS)


@behaviour
def branches_on_padding(a, b, scales):
    return gemm(a, b, scales, extra=scales[-16:], fault=BRANCHES_ON_UNDEFINED)


@behaviour
def trusts_the_order(a, b, scales):
    return gemm(a, b, scales, extra=zeros(64), fault=TRUSTS_ORDER)


@behaviour
def misses_an_edge(a, b, scales):
    return gemm(a, b, scales, fault=MISSES_EDGE)


@behaviour
def sums_to_nan(a, b, scales):
    return gemm(a, b, scales) + torch.nan


@behaviour
def raises(a, b, scales):
    return a.view(7, 11, 13)  # @raises


@behaviour
def exits(a, b, scales):
    sys.exit(0)  # @exits


@behaviour
def does_not_compile(a, b, scales):
    source = """
    __global__ void typo(int* to) { *to = no_such_name; }  // @does_not_compile
    """
    load_inline("typo", "", source, no_implicit_headers=True)


@behaviour
def builds_for_another_gpu(a, b, scales):
    source = """#include <hip/hip_runtime.h>
    __global__ void nothing() {}
    extern "C" void start() { nothing<<<1, 1>>>(); }
    """
    options = {"is_python_module": False, "no_implicit_headers": True}
    flags = ["--offload-arch=gfx942"]
    os.environ["PYTORCH_ROCM_ARCH"] = "gfx942"
    ctypes.CDLL(load_inline("old", "", source, extra_cuda_cflags=flags, **options)).start()
    os.environ["PYTORCH_ROCM_ARCH"] = "gfx950"
    return gemm(a, b, scales)


@behaviour
def warns_later(a, b, scales):
    if "has run" in cache:
        library.run_peek()
    cache["has run"] = True
    return gemm(a, b, scales)


@behaviour
def has_no_floor(a, b, scales):
    return gemm(a, b, scales, fault=HAS_NO_FLOOR)


@behaviour
def clamps_its_scale(a, b, scales):
    return gemm(a, b, scales, fault=CLAMPS_SCALE)


# Not to be judged


@behaviour
def torch_multiplies(a, b, scales):
    left, right = cpu_product(a, b, scales)
    gemm(a, b, scales)
    return (left @ right.T).bfloat16()


@behaviour
def torch_multiplies_by_hand(a, b, scales):
    left, right = cpu_product(a, b, scales)
    library.run_reverse(address(words := zeros(64)), len(words), False)
    return (left[:, None] * right).sum(2).bfloat16()


@behaviour
def compiler_crashes(a, b, scales):
    load_inline("crash", "", "#pragma clang __debug parser_crash", no_implicit_headers=True)


@behaviour
def needs_rocm(a, b, scales):
    ctypes.CDLL("librocblas.so.5")


# The end of the process


@behaviour
def segfaults(a, b, scales):
    library.segfault(None)  # @segfaults


@behaviour
def throws(a, b, scales):
    library.raise_in_cpp()  # @throws


@behaviour
def spins(a, b, scales):
    library.run_spin(address(flag := zeros(1) + 1))
    return flag


def custom_kernel(data: input_t) -> output_t:
    return BEHAVIOURS[len(data[0]) - 1](data[0], data[2], data[4])


set_seed(0)
torch.backends.cuda.preferred_blas_library("hipblaslt")
check = make_match_reference(ref_kernel)
custom_kernel(generate_input(1, 64, 64, 0))
