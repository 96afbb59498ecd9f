"""Finds the plan for a shape, and launches its case of the C++ switch."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from mxfp4_bundle.emitted.target import current_queue, zeroed_counters


class Plan(NamedTuple):
    variant: str
    run: Callable[..., torch.Tensor] | None = None  # unless its HIP case does all the work
    workspace_bytes: int = 0
    counters: int = 0
    unit: int = 0  # of HIP_UNITS
    takes: tuple[str, ...] = ()  # what its kernel can do of a library's call


# The end of the file fills these in.
HIP_UNITS: list[ctypes.CDLL] = []
PROBLEM_TYPES: dict[str, type[ctypes.Structure]] = {}  # by op
PLANS: dict[tuple[Any, ...], Plan] = {}  # by op, batch or range of batches, and the other sizes
FALLBACKS: dict[str, Plan] = {}  # by variant


def c_struct(fields: str) -> type[ctypes.Structure]:
    """A ctypes struct, from words such as `m:int`."""
    pairs = (word.split(":") for word in fields.split())
    typed = [(name, getattr(ctypes, f"c_{kind}")) for name, kind in pairs]
    return type("Problem", (ctypes.Structure,), {"_fields_": typed})


def listed_ranges(op: str, *layer: Any) -> dict[range, Plan]:
    return {
        key[1] if isinstance(key[1], range) else range(key[1], key[1] + 1): plan
        for key, plan in PLANS.items()
        if key[0] == op and key[2:] == layer
    }


def listed_plan(op: str, batch: int, *layer: Any) -> Plan | None:
    return PLANS.get((op, batch, *layer)) or next(
        (plan for batches, plan in listed_ranges(op, *layer).items() if batch in batches), None
    )


def launch_plan(op: str, plan: Plan, label: str, device: torch.device, **fields: Any) -> None:
    """Launches a plan with these fields of the op's C++ `Problem`.

    The workspace is new, unless it is one of them.
    """
    if plan.workspace_bytes and "workspace" not in fields:
        fields["workspace"] = torch.empty(plan.workspace_bytes, dtype=torch.uint8, device=device)
    if plan.counters:
        fields["counters"] = zeroed_counters(plan.counters, device)
    values = {k: v.data_ptr() if isinstance(v, torch.Tensor) else v for k, v in fields.items()}
    problem = PROBLEM_TYPES[op](queue=current_queue(device), **values)
    switch = getattr(HIP_UNITS[plan.unit], f"mxfp4_launch_{op}")
    if status := switch(ctypes.byref(problem), plan is FALLBACKS.get(plan.variant)):
        cause = "no HIP kernel serves it" if status < 0 else f"HIP error {status}"
        raise RuntimeError(f"cannot launch {label}: {cause}")
