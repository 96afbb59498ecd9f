"""Adds two square fp16 matrices."""

import torch


def generate_input(size, seed):
    generator = torch.Generator("cuda").manual_seed(seed)
    a, b = (torch.randn(size, size, device="cuda", generator=generator).half() for _ in range(2))
    return a, b, torch.empty_like(a)


def ref_kernel(data):
    return data[0] + data[1]


def check_implementation(data, output):
    return "" if torch.equal(output, ref_kernel(data)) else "it differs"
