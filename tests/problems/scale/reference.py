"""Scales a transposed tensor into a given output, and sums it. `way` tells the file what to do."""

import torch


def generate_input(rows, way, gain, seed):
    generator = torch.Generator(device="cuda").manual_seed(seed)
    x = torch.randn(rows, 4, 8, device="cuda", generator=generator).permute(2, 1, 0)
    if way == "native":
        import aiter

        aiter.fused_moe(x)
    return {"x": x, "out": torch.empty_like(x), "config": {"way": way, "gain": gain}}


def ref_kernel(data):
    scaled = data["x"] * data["config"]["gain"]
    return scaled, scaled.flatten() @ torch.ones(scaled.numel(), device="cuda")


def check_implementation(data, output):
    pairs = zip(output, ref_kernel(data), strict=True)
    return "" if all(torch.allclose(a, b, atol=1e-3) for a, b in pairs) else "it differs"
