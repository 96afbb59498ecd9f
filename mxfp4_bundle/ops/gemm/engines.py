"""The GEMM that each engine runs, by the sources of vLLM 0.35 and SGLang 1.0.

The calls are submissions that are only ever timed, so their quantized A is blank.
"""

from pathlib import Path

from mxfp4_bundle.base import aiter_tables
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.ops.op import Contest, Rival

# AMD's tables leave out quantizing A. It takes a launch, which moves 2.5 bytes for each element.
_QUANTIZER_US, _QUANTIZER_BYTES_PER_US = 3.9, 5e6
_VLLMS_MOST_TRITON_ROWS = 64  # on a tuned layer
_VLLMS_PROBES = 1024, 8192  # the M at which a tuned layer is in AMD's table

_CALL = """
import torch

def custom_kernel(data):
    (m, k), n = data[0].shape, len(data[2])
    b, b_shuffle, b_scale_sh = (tensor.view(torch.uint8) for tensor in data[2:])
    blank = lambda *size: torch.empty(size, dtype=torch.uint8, device=b.device)
    a, padded_m = blank(m, k // 2), -(-m // 256) * 256
    {}
    return {}
"""
_TRITON = "from aiter.ops.triton import gemm_afp4wfp4 as triton"
# The scales of A are row-major, as aiter's fused norms write them.
_OURS = _CALL.format("", "mxfp4_mm(a, *data[3:], a_scale=blank(m, k // 32))")
_ASSEMBLY = _CALL.format(
    "from aiter import gemm_a4w4",
    "gemm_a4w4(a.view(data[3].dtype), data[3], blank(padded_m, k // 32), data[4])",
)
_PRESHUFFLED = _CALL.format(
    _TRITON,
    "triton.gemm_afp4wfp4_preshuffle(a, b_shuffle.view(n // 16, -1), "
    "blank(m, k // 32) if m < 32 else blank(padded_m // 32, k), b_scale_sh.view(-1, k))",
)
# vLLM transposes the scales of B, and SGLang does not.
_VLLMS_PLAIN, _SGLANGS_PLAIN = (
    _CALL.format(_TRITON, f"triton.gemm_afp4wfp4(a, b, blank(k // 32, m).T, {b_scales})")
    for b_scales in ("blank(k // 32, n).T", "blank(n, k // 32)")
)


def contest(shape: Shape, checkout: Path | None) -> Contest:
    """The kernel that each engine runs for this shape.

    vLLM is with VLLM_ROCM_USE_AITER=1. `aiter` is its own entry, which SGLang can opt for.
    """
    m, n, k = shape.key
    tables = aiter_tables.tuned_tables(checkout)
    row, is_whole = aiter_tables.fastest(tables).get((m, n, k)), k % aiter_tables.STEP_K == 0
    assembly = Rival(
        "aiter",
        "gemm_a4w4",
        _ASSEMBLY if is_whole else "",  # or else its result is wrong
        measured_us=row.measured_us if row else None,
        variant="aiter_tuned" * is_whole,
    )
    if not checkout:
        vllm, sglang = (Rival(engine, "", needs_checkout=True) for engine in ("vLLM", "SGLang"))
    else:
        sglang = Rival("SGLang", "gemm_afp4wfp4", _SGLANGS_PLAIN)
        is_tuned = _has_preshuffled_config(checkout, n, k) and all(
            aiter_tables.tuned_choice((rows, n, k), tables) for rows in _VLLMS_PROBES
        )
        if not (is_tuned and is_whole):
            vllm = Rival("vLLM", "gemm_afp4wfp4", _VLLMS_PLAIN)
        elif m <= _VLLMS_MOST_TRITON_ROWS:
            vllm = Rival("vLLM", "gemm_afp4wfp4_preshuffle", _PRESHUFFLED)
        else:
            vllm = assembly._replace(engine="vLLM")
    rivals = [vllm, sglang, assembly] if row or is_whole else [vllm, sglang]
    return Contest(rivals, _QUANTIZER_US + 2.5 * m * k / _QUANTIZER_BYTES_PER_US, _OURS)


def _has_preshuffled_config(checkout: Path, n: int, k: int) -> bool:
    """Older checkouts name the architecture in the file, and newer ones in its folder."""
    configs, name = checkout / "aiter/ops/triton/configs", f"GEMM-AFP4WFP4_PRESHUFFLED-N={n}-K={k}"
    places = (
        f"gemm/gfx950-{name}.json",
        f"gfx950/triton/gemm/gemm_afp4wfp4_preshuffled/{name}.json",
    )
    return any((configs / place).is_file() for place in places)
