"""A GPU made of the CPU. Its events tell 10, 12, 14 and 16 µs in turn, and only after a fill."""

import itertools

import torch

from mxfp4_bundle.backends import gpu as real_run

MILLISECONDS = itertools.cycle([0.010, 0.012, 0.014, 0.016])
history = []


class Event:
    def __init__(self, enable_timing):
        pass

    def record(self):
        history.append("event")

    def elapsed_time(self, end):
        assert history[-5:] == ["wait", "fill", "event", "event", "wait"]
        return next(MILLISECONDS)


real_run.DEVICE = "cpu"
torch.cuda.Event = Event
torch.cuda.synchronize = lambda: history.append("wait")
torch.cuda.mem_get_info = lambda: (4096, 4096)
torch.Tensor.normal_ = lambda tensor: history.append("fill")
