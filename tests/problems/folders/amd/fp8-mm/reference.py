"""Column-major FP8 matrices. A has a scale for each 1x128 values, and B for each 128x128."""

import torch


def generate_input(m, n, k, seed):
    generator = torch.Generator("cuda").manual_seed(seed)

    def by_columns(rows, columns, dtype=torch.float32):
        return torch.randn(columns, rows, device="cuda", generator=generator).to(dtype).T

    a, b = (by_columns(rows, k, torch.float8_e4m3fnuz) for rows in (m, n))
    out = torch.empty(m, n, dtype=torch.bfloat16, device="cuda")
    return a, b, by_columns(m, k // 128), by_columns(-(-n // 128), k // 128), out


def ref_kernel(data):
    a, b, a_scale, b_scale, _ = data
    b_scale = b_scale.repeat_interleave(128, 0)[: len(b)]
    a, b = (x.float() * s.repeat_interleave(128, 1) for x, s in ((a, a_scale), (b, b_scale)))
    return (a @ b.T).bfloat16()


def check_implementation(data, output):
    return "" if torch.allclose(output, ref_kernel(data), rtol=2e-2, atol=1e-2) else "it differs"
