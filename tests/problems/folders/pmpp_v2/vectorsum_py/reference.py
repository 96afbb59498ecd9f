"""Sums a vector, to a tensor with no dimension."""

import torch


def generate_input(size, seed):
    generator = torch.Generator("cuda").manual_seed(seed)
    return torch.randn(size, device="cuda", generator=generator), torch.empty(1, device="cuda")


def ref_kernel(data):
    return data[0].double().sum().float()


def check_implementation(data, output):
    return "" if torch.allclose(output, ref_kernel(data)) else "it differs"
