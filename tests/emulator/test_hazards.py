"""Each wait-state rule at its exact distance, and compilers' own padding as the counter-check."""

import os
import random
import re

import numpy as np
import pytest
from emulator.rig import build, launch, random_words, run_snippet

SEEDS = range(int(os.environ.get("MXFP4_BUNDLE_TEST_SEEDS", "1")))
SETUP = "v_mov_b32 v14, 0; s_mov_b32 s22, 16; s_mov_b32 s23, 0x20000; s_mov_b32 s24, 0; s_nop 7;"


def fp4(c="a[0:3]", a="v[10:13]", scale="v15"):
    return (
        f"v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], {a}, v[10:13], {c}, {scale}, v15 cbsz:4 blgp:4"
    )


FP4_LARGE = "v_mfma_f32_32x32x64_f8f6f4 a[0:15], v[10:13], v[10:13], 0 cbsz:4 blgp:4"
FP8_LARGE = "v_mfma_f32_32x32x64_f8f6f4 a[0:15], v[10:17], v[10:13], 0 blgp:4"
F32 = "v_mfma_f32_16x16x4_f32 a[0:3], v10, v11, a[0:3]"
SHORT = "v_mfma_f32_4x4x4_16b_f16 a[0:3], v[10:11], v[10:11], a[0:3]"
READ_RESULT = "v_accvgpr_read_b32 v10, a3"
WRITE = "v_add_u32 v10, v11, v12"
TO_SCALAR = "v_readfirstlane_b32 s24, v14"
TO_VCC = "v_cmp_eq_u32 vcc, v10, v11"
TO_EXEC = "v_cmpx_eq_u32 vcc, v10, v10"
TO_M0 = "s_mov_b32 m0, 0"
DOT = "v_dot4_i32_i8 v10, v11, v12, v10"
TO_BYTE = "v_cvt_scalef32_pk_fp4_f32 v10, v11, v12, v13"

RULES = [  # producer, consumer, wait states
    (fp4(), READ_RESULT, 8),
    (FP4_LARGE, READ_RESULT, 12),
    (FP8_LARGE, READ_RESULT, 20),
    (F32, READ_RESULT, 10),
    (SHORT, READ_RESULT, 5),
    (fp4(), "v_accvgpr_write_b32 a1, 0", 8),
    (fp4(), "ds_write_b32 v14, a0", 8),
    (fp4(), fp4(a="a[0:3]"), 8),
    (fp4(), fp4(), 0),
    (fp4(), "v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[10:13], v[10:13], a[0:3] cbsz:4 blgp:4", 0),
    (fp4(), "v_mfma_f32_16x16x32_bf16 a[0:3], v[10:13], v[10:13], a[0:3]", 6),
    (FP8_LARGE, fp4(), 18),
    (fp4(), "global_load_dword a2, v14, s[20:21]", 8),
    (SHORT, SHORT, 2),
    (FP4_LARGE, fp4(), 10),
    (fp4(c="a[4:7]"), "v_accvgpr_write_b32 a5, 0", 3),
    (fp4(), WRITE, 0),
    (WRITE, fp4(), 2),
    ("v_mov_b32 v16, 0", fp4(scale="v16"), 2),
    (WRITE, "v_mov_b32_dpp v13, v10 row_mirror", 2),
    (WRITE, "v_permlane32_swap_b32 v10, v13", 2),
    (WRITE, "v_readlane_b32 s25, v10, 3", 1),
    (WRITE, "v_mov_b32 v13, v10", 0),
    (TO_EXEC, "v_mov_b32_dpp v13, v10 row_mirror", 5),
    (TO_EXEC, fp4(), 4),
    (TO_EXEC, "v_readfirstlane_b32 s25, v10", 4),
    (TO_EXEC, "v_permlane16_swap_b32 v10, v13", 4),
    (TO_EXEC, WRITE, 0),
    (TO_SCALAR, "buffer_load_dword v13, off, s[20:23], s24", 5),
    (TO_SCALAR, "v_readlane_b32 s25, v10, s24", 4),
    (TO_SCALAR, "v_mov_b32 v13, s24", 2),
    (TO_SCALAR, "v_addc_co_u32_e64 v13, vcc, v10, v11, s[24:25]", 0),
    (TO_SCALAR, "s_mov_b32 s25, s24", 0),
    (TO_VCC, "v_cndmask_b32 v13, v10, v11, vcc", 2),
    (TO_VCC, "v_div_fmas_f32 v13, v10, v11, v12", 4),
    (TO_M0, "global_load_lds_dword v14, s[20:21]", 1),
    (TO_M0, "buffer_load_dword off, s[20:23], 0 lds", 1),
    (TO_M0, "s_movrels_b32 s25, s24", 1),
    ("v_exp_f32 v10, v11", "v_mov_b32 v13, v10", 1),
    ("v_exp_f32 v10, v11", "v_log_f32 v13, v10", 0),
    (TO_BYTE + " op_sel:[0,0,1,0]", TO_BYTE + " op_sel:[0,0,0,1]", 1),
    (TO_BYTE, TO_BYTE + " op_sel:[0,0,1,0]", 1),
    (TO_BYTE, TO_BYTE, 1),
    (TO_BYTE, "v_mov_b32 v13, v10", 0),
    ("v_mov_b32_sdwa v10, v11 dst_sel:WORD_1", WRITE, 1),
    ("v_fma_f16 v10, v11, v12, v13 op_sel:[0,0,0,1]", "v_mov_b32 v13, v10", 1),
    ("global_store_dwordx3 v14, v[10:12], s[20:21]", WRITE, 2),
    ("global_atomic_cmpswap_x2 v14, v[10:13], s[20:21]", WRITE, 2),
    ("buffer_store_dwordx4 v[10:13], off, s[20:23], 0", WRITE, 2),
    ("buffer_store_dwordx4 v[10:13], off, s[20:23], s24", WRITE, 1),
    ("global_store_dwordx2 v14, v[10:11], s[20:21]", WRITE, 0),
    (DOT, "v_mov_b32 v13, v10", 3),
    (DOT, "v_dot4_i32_i8 v13, v10, v12, v13", 3),
    (DOT, DOT, 0),
    (DOT, fp4(), 3),
]

# Accepted submissions have these, so they are warnings.
TOLERATED = {
    (fp4(), "ds_write_b32 v14, a0"),
    (WRITE, fp4()),
    ("v_mov_b32 v16, 0", fp4(scale="v16")),
    (TO_M0, "global_load_lds_dword v14, s[20:21]"),
    (TO_M0, "buffer_load_dword off, s[20:23], 0 lds"),
    *((first, second) for first, second, _ in RULES if TO_BYTE in first and TO_BYTE in second),
}


def spaced(first, second, gap):
    padding = ["s_nop 3"] * (gap // 4) + ["s_nop 0"] * (gap % 4)
    return SETUP + ";".join([first, *padding, second])


def too_few(needed):
    return max(needed - 1, 0)


ACROSS_A_BRANCH = SETUP + fp4() + "; s_branch 1; s_nop 15;" + READ_RESULT
SNIPPETS = (
    ACROSS_A_BRANCH,
    *(spaced(first, second, gap) for first, second, n in RULES for gap in (n, too_few(n))),
)


def hazards(text):
    findings, _ = run_snippet(SNIPPETS, text, random_words(12, 4, 64), np.zeros(4, np.uint32))
    # The snippets compute on registers that they have not set.
    return [(f.kind, f.severity, f.message) for f in findings if f.kind != "uninitialized"]


@pytest.mark.parametrize(("first", "second", "needed"), RULES)
def test_rule(first, second, needed):
    assert hazards(spaced(first, second, needed)) == []
    if needed:
        ((kind, severity, message),) = hazards(spaced(first, second, too_few(needed)))
        assert (kind, severity) == (
            "hazard",
            "warning" if (first, second) in TOLERATED else "error",
        )
        assert f"needs {needed} wait state" in message


def test_a_hazard_is_found_along_the_path_taken():
    ((_, _, message),) = hazards(ACROSS_A_BRANCH)
    assert message.endswith("has 1")


# X is one of three words, S one of two small accumulators, and # a number up to 3.
STEPS = [
    "S = AMD(mfma_scale_f32_16x16x128_f8f6f4)(a, b, S, 4, 4, 0, X, 0, X)",
    "S = AMD(mfma_scale_f32_16x16x128_f8f6f4)(a, b, S, #, #, 0, X, 0, X)",
    "large = AMD(mfma_scale_f32_32x32x64_f8f6f4)(a, b, large, 4, 4, 0, X, 0, X)",
    "large = AMD(mfma_scale_f32_32x32x64_f8f6f4)(a, b, large, #, 4, 0, X, 0, X)",
    "S = AMD(mfma_f32_16x16x32_bf16)(as<V<__bf16, 8>>(S), as<V<__bf16, 8>>(b.lo), S, 0, 0, 0)",
    "S = AMD(mfma_f32_16x16x16bf16_1k)(as<V<short, 4>>(a.xy), as<V<short, 4>>(b.xy), S, 0, 0, 0)",
    "S = AMD(mfma_f32_4x4x4bf16_1k)(as<V<short, 4>>(S.xy), as<V<short, 4>>(b.xy), S, 0, 0, 0)",
    "S = AMD(mfma_f32_16x16x32_fp8_fp8)(as<long>(a.xy), as<long>(b.xy), large.lo.lo, 0, 0, 0)",
    "S = AMD(mfma_f32_16x16x4f32)(as<float>(X), S[#], S, 0, 0, 0)",
    "S = AMD(mfma_f32_4x4x1f32)(as<float>(X), as<float>(X), S, 0, 0, 0)",
    "large = AMD(mfma_f32_32x32x16_fp8_fp8)(as<long>(S.xy), as<long>(b.xy), large, 0, 0, 0)",
    "X += as<int>(S[#] + large[#])",
    "S[#] = as<float>(X + 1)",
    "a[#] += X",
    "X = AMD(update_dpp)(X, X, 0x111, 15, 15, false) + X",
    "X += AMD(readlane)(X, AMD(readfirstlane)(X))",
    "auto pair = AMD(permlane32_swap)(X, X, false, false); X = pair[0]; X += pair[1]",
    "X = AMD(cvt_scalef32_pk_fp4_f32)(X, as<float>(X), S[#], as<float>(X), #)",
    "X = AMD(cvt_scalef32_pk_fp4_bf16)(X, as<V<__bf16, 2>>(X), as<float>(X), #)",
    "X = AMD(cvt_pk_fp8_f32)(as<float>(X), as<float>(X), X, # % 2)",
    "X = as<int>(AMD(cvt_scalef32_f16_fp8)(as<V<_Float16, 2>>(X), X, as<float>(X), #, # % 2))",
    "X = AMD(sdot4)(X, X, X, # % 2)",
    "X = as<int>(AMD(fdot2)(as<V<_Float16, 2>>(X), as<V<_Float16, 2>>(X), as<float>(X), # % 2))",
    "X = as<int>(AMD(exp2f)(as<float>(X)))",
    "X = as<int>(as<float>(X) / S[#])",
    "X = X < X + 1 ? X : a[#]",
    "X += AMD(raw_buffer_load_b32)(buffer, 16 * lane, AMD(readfirstlane)(X) & 12, 0)",
    "out[lane] = a.lo; AMD(sched_barrier)(0); a[#] ^= X",
    "out[lane] = as<V<int, 4>>(S)",
    "*(volatile int*)&lds[lane] = as<int>(S[#]); X = lds[lane]",
]


def dense_kernels(seed, count):
    rng = random.Random(seed)
    choices = {"X": ["x[0]", "x[1]", "x[2]"], "S": ["small[0]", "small[1]"], "#": "0123"}

    def steps(pool, length):
        text = " ".join(f"STEP({rng.choice(pool)})" for _ in range(length))
        return re.sub(r"\b[XS]\b|#", lambda found: rng.choice(choices[found[0]]), text)

    def branching():
        # One length of MFMA: where paths with different ones meet, LLVM really pads too little.
        matrix = rng.choice([step for step in STEPS if "mfma" in step and "b, S, #" not in step])
        pool = [matrix.replace("large, #", "large, 0")] * 9 + [s for s in STEPS if "mfma" not in s]
        loop = f"{steps(pool, 6)} if (i) {{ {steps(pool, 2)} }}"
        head = "for (int i = AMD(workgroup_id_x)(); i < 2; ++i)"
        return f"{steps(pool, 8)} {head} {{ {loop} }} {steps(pool, 8)}"

    kernels = (
        f"DENSE(dense{i}, {branching() if i % 2 else steps(STEPS, 30)})" for i in range(count)
    )
    return "\n".join(['#include "dense.hpp"', *kernels])


# Where the chip asks for more: between unlike MFMAs, from a dot product to an MFMA, after a
# conversion into the lowest byte, and the last wait state after a long MFMA.
LLVM_PADS_LESS = re.compile(
    r"^(v_mfma\w+) needs (3|4|6|8|10|18) .* after (?!\1 )(v_mfma|v_dot)"
    r"|needs 1 .* after v_cvt_\w*(fp4|_sr_)|needs 20 .* has 19|^v_mfma\w+ needs 12 .* has 11"
)


def run_dense(code, name):
    return launch(code, name, random_words(13, 64, 64), random_words(14, 64, 4))


@pytest.mark.parametrize("level", ["-O1", "-O3"])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_compilers_padding_is_enough(seed, level):
    code = build(dense_kernels(f"{seed} {level}", 20), level)
    findings = [finding for name in code.kernels for finding in run_dense(code, name)]
    unexpected = [finding for finding in findings if not LLVM_PADS_LESS.search(finding.message)]
    assert not unexpected, unexpected[:3]
