"""The MI355X (gfx950), from AMD's CDNA4 ISA guide and its published specifications."""

from mxfp4_bundle.base.numbers import round_up

ARCH = "gfx950"
XCDS = 8
COMPUTE_UNITS = 256
SIMDS_PER_CU = 4
LANES = 64
WAVES_PER_SIMD = 8
MAX_WORKGROUP_THREADS = 1024
REGISTERS_PER_SIMD_LANE = 512
LDS_BYTES = 160 * 1024
LDS_GRANULE = 1280
LINE_BYTES = 128
L1_BYTES = 32 * 1024
L2_BYTES = 4 << 20  # for each XCD
INFINITY_CACHE_BYTES = 256 << 20
MEMORY_BYTES = 288 << 30
CYCLES_PER_US = 2400
HBM_BYTES_PER_US = 8_000_000
# A 16x16x128 FP4 MFMA takes 16 cycles.
FP4_FLOPS_PER_US = 2 * 16 * 16 * 128 // 16 * SIMDS_PER_CU * COMPUTE_UNITS * CYCLES_PER_US


def workgroups_per_cu(threads: int, vector_registers: int, lds_bytes: int) -> int:
    """How many such workgroups one compute unit holds at once; 0 if not even one fits."""
    per_simd = min(WAVES_PER_SIMD, REGISTERS_PER_SIMD_LANE // round_up(max(vector_registers, 1), 8))
    by_waves = per_simd * SIMDS_PER_CU // (round_up(threads, LANES) // LANES)
    return min(by_waves, LDS_BYTES // round_up(max(lds_bytes, 1), LDS_GRANULE))
