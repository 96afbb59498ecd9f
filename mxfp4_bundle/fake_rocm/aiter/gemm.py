"""`aiter.ops.gemm_op_a4w4`: aiter's host code, launching AMD's real kernels."""

import contextlib
import functools

import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.base import aiter_tables, hardware
from mxfp4_bundle.base.errors import BundleError
from mxfp4_bundle.base.numbers import ceil_div, round_up
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.fake_rocm.aiter import context, on_host
from mxfp4_bundle.fake_rocm.aiter_kernels import AsmKernel, Matrix, Size
from mxfp4_bundle.fake_rocm.torch_gpu.native import current_stream
from mxfp4_bundle.toolchain.binaries import load_binary

__all__ = ["gemm_a4w4", "gemm_a4w4_asm"]

_find_kernels = functools.cache(aiter_kernels.find_kernels)
_load = functools.cache(load_binary)


def gemm_a4w4(
    A: torch.Tensor,
    B: torch.Tensor,
    A_scale: torch.Tensor,
    B_scale: torch.Tensor,
    bias: torch.Tensor | None = None,
    dtype: torch.dtype = torch.bfloat16,
    alpha: float = 1.0,
    beta: float = 0.0,
    bpreshuffle: bool = True,
) -> torch.Tensor:
    rows = A.view(-1, A.shape[-1])
    m, n, _ = size = _size(rows, B)
    out = A.new_empty((round_up(m, 32), n), dtype=dtype)
    tables = aiter_tables.tuned_tables(context.checkout)
    name, log2_split = aiter_tables.tuned_choice(size, tables) or ("", 0)
    if name and "_ZN" not in name:
        context.gpu.note(
            f"aiter's table names {name}, which is not assembly, so an assembly kernel ran; "
            "--aiter DIR gives the choice of that checkout's table"
        )
        name, log2_split, bias, alpha = _substitute(size), 0, None, 1.0  # it takes none of these
    gemm_a4w4_asm(rows, B, A_scale, B_scale, out, name, bias, alpha, beta, bpreshuffle, log2_split)
    return out[:m].view(*A.shape[:-1], n)


def gemm_a4w4_asm(
    A: torch.Tensor,
    B: torch.Tensor,
    A_scale: torch.Tensor,
    B_scale: torch.Tensor,
    out: torch.Tensor,
    kernelName: str,
    bias: torch.Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    bpreshuffle: bool | None = True,
    log2_k_split: int | None = None,
) -> torch.Tensor:
    on_host.require_gpu("gemm_a4w4_asm", A, B, A_scale, B_scale, out)
    if A.dtype != torch.float4_e2m1fn_x2 or out.dtype != torch.bfloat16:
        raise RuntimeError(f"gemm_a4w4_asm takes fp4x2 to bfloat16, not {A.dtype} to {out.dtype}")
    _, n, k = size = _size(A, B)
    try:
        kernel, log2_split = _choose(size, kernelName, log2_k_split)
        code = _load(kernel.path)
    except BundleError as missing:
        what = f"a stand-in for aiter's GEMM: {missing}"
        on_host.launch(what, _multiply_on_host, [A, B, A_scale, B_scale], [out], is_gemm=True)
        return out
    if not bpreshuffle and bpreshuffle is not None and not kernelName:
        context.gpu.note("aiter picks a kernel for preshuffled B even when bpreshuffle is False")
    if not kernel.suits(n):
        tile = f"{kernel.tile_m}x{kernel.tile_n}"
        context.gpu.note(f"AMD's {tile} kernel stores whole tiles, which N = {n} does not fill")
    if k % aiter_tables.STEP_K:
        context.gpu.note(f"AMD's kernels read K in whole steps of {aiter_tables.STEP_K}")
    if kernel.splits_k and log2_split:
        context.gpu.note("AMD's kernels add the parts of a split K in bf16, rounding each time")
        if k % (1 << log2_split):
            raise RuntimeError(f"gemm_a4w4_asm cannot split K = {k} in {1 << log2_split}")
        out.zero_()
    launch = aiter_kernels.plan_launch(
        kernel,
        size,
        out=_matrix(out),
        a=_matrix(A),
        b=_matrix(B),
        a_scales=_matrix(A_scale),
        b_scales=_matrix(B_scale),
        bias=0 if bias is None else bias.data_ptr(),
        alpha=alpha,
        beta=beta,
        log2_split=log2_split,
    )
    context.gpu.note("the product came from aiter's assembly GEMM")
    context.gpu.launch(
        code,
        kernel.name,
        launch.grid,
        launch.block,
        0,
        launch.arguments,
        current_stream(),
        is_vendor_code=True,
    )
    return out


def _size(a: torch.Tensor, b: torch.Tensor) -> Size:
    return a.shape[0], b.shape[0], 2 * a.shape[1]


def _matrix(tensor: torch.Tensor) -> Matrix:
    return Matrix(tensor.data_ptr(), tensor.stride(0))


def _substitute(size: Size) -> str:
    """An assembly kernel as later tables choose it: the smallest tile that needs one round."""
    m, n, _ = size

    def cost(kernel: AsmKernel) -> tuple[int, int]:
        workgroups = ceil_div(m, kernel.tile_m) * ceil_div(n, kernel.tile_n)
        rounds = ceil_div(workgroups, hardware.COMPUTE_UNITS)
        return rounds * (kernel.tile_m + kernel.tile_n), rounds

    with contextlib.suppress(BundleError, ValueError):  # gemm_a4w4_asm reports it
        kernels = _find_kernels(context.checkout).values()
        return min((k for k in kernels if k.preshuffled and k.suits(n)), key=cost).name
    return ""


def _choose(size: Size, name: str, log2_split: int | None) -> tuple[AsmKernel, int]:
    kernels = _find_kernels(context.checkout)
    if name in kernels:
        return kernels[name], log2_split or 0
    if not name and (choice := aiter_kernels.heuristic_choice(kernels.values(), size, log2_split)):
        return choice
    raise RuntimeError(f"gemm_a4w4_asm has no kernel {name or f'for {size}'}")


def _multiply_on_host(
    a: torch.Tensor,
    b: torch.Tensor,
    a_scales: torch.Tensor,
    b_scales: torch.Tensor,
    out: torch.Tensor,
) -> None:
    blocks = 2 * a.shape[1] // reference.BLOCK

    def plain(scales: torch.Tensor, rows: int) -> torch.Tensor:
        padded = scales.view(torch.uint8).reshape(-1, round_up(blocks, 8))[: round_up(rows, 32)]
        return reference.unshuffle_scales(padded)[:rows, :blocks]

    weights = reference.unshuffle_weight(b.view(torch.uint8))
    product = reference.multiply(
        a.view(torch.uint8), plain(a_scales, len(a)), weights, plain(b_scales, len(b))
    )
    on_host.store(out[: len(a), : len(b)], product)
