"""Counts each of 256 byte values. `contention` is the percentage that share one."""

import torch


def generate_input(size, contention, seed):
    generator = torch.Generator("cuda").manual_seed(seed)
    values = torch.randint(256, (size,), dtype=torch.uint8, device="cuda", generator=generator)
    values[: size * contention // 100] = 7
    return values, torch.empty(256, dtype=torch.int64, device="cuda")


def ref_kernel(data):
    return data[0].bincount(minlength=256)


def check_implementation(data, output):
    return "" if torch.equal(output, ref_kernel(data)) else "it differs"
