"""What the wait counters prove, and what a finding advises."""

import numpy as np
import pytest
from emulator.rig import random_words, run_snippet

ZERO = "v_mov_b32 v14, 0; ds_write_b32 v14, v14; s_waitcnt lgkmcnt(0);"
LOAD, READ = "global_load_dword v15, v14, s[20:21];", "ds_read_b32 v15, v14;"
STORE, SWIZZLE = "global_store_dword v14, v14, s[20:21] offset:8;", "ds_swizzle_b32 v16, v14;"
FLAT = "v_mov_b32 v16, s20; v_mov_b32 v17, s21; flat_load_dword v15, v[16:17];"
USE = "v_mov_b32 v10, v15"
ADVICE = {  # a full counter has let its oldest access return
    LOAD + STORE * 62 + USE: "vmcnt(62)",
    LOAD + STORE * 63 + USE: None,
    READ + SWIZZLE * 14 + USE: "lgkmcnt(14)",
    READ + SWIZZLE * 15 + USE: None,
    READ + SWIZZLE * 13 + "s_load_dword s24, s[20:21], 0;" + USE: "lgkmcnt(13)",
    READ + SWIZZLE * 13 + "s_load_dwordx2 s[24:25], s[20:21], 0;" + USE: None,
    READ + "s_load_dwordx2 s[24:25], s[20:21], 0; s_nop 0;" + SWIZZLE * 13 + USE: "lgkmcnt(13)",
    LOAD + STORE + "global_store_dword v14, v15, s[20:21] offset:8": "vmcnt(1)",
    LOAD + STORE + "s_waitcnt vmcnt(1); global_store_dword v14, v15, s[20:21] offset:8": None,
    READ + FLAT: "lgkmcnt(0)",
    LOAD + FLAT: None,
}
SNIPPETS = tuple(ZERO + text for text in ADVICE)


@pytest.mark.parametrize("text", ADVICE, ids=range(len(ADVICE)))
def test_the_advice(text):
    words, memory = random_words(1, 4, 64), np.zeros(4, np.uint32)
    findings, _ = run_snippet(SNIPPETS, ZERO + text, words, memory)
    advised = [f.message.rpartition(" ")[2] for f in findings if f.kind == "missing-wait"]
    assert advised == [ADVICE[text]] * bool(ADVICE[text])
