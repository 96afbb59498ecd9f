"""Lets torch.compile build its Triton kernels for gfx950, and launch them on the emulator."""

import os
from types import ModuleType
from typing import Any

import torch

from mxfp4_bundle.base.cache import lent
from mxfp4_bundle.fake_rocm import patching, private
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.torch_gpu.memory import GPU


def install(gpu: EmulatedGpu) -> None:
    # Its workers and its own launcher would go round our Triton driver.
    os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER="0")
    patching.replace(
        private.dynamo_guards,
        _empty_strided_cuda=lambda size, stride, dtype: torch.empty_strided(
            size, stride, dtype=dtype, device=GPU
        ),
    )

    def keep_caches_apart(dynamo: ModuleType) -> None:
        """What was tuned here must never be taken for a GPU's choice."""
        folder = lent("inductor", [torch.__version__, gpu.is_quick, gpu.stopwatch.is_estimated])
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder)

    def keep_driver(helpers: ModuleType) -> None:
        patching.replace(helpers, set_driver_to_gpu=lambda: None)

    def try_once(benchmarking: ModuleType) -> None:
        """Each candidate runs once, under the checks."""

        def benchmark(call: Any, *args: Any, return_mode: str = "", **options: Any) -> Any:
            ms = gpu.stopwatch.trial(call)
            return [ms] if return_mode == "all" else ms

        patching.replace(benchmarking.benchmarker, benchmark_gpu=benchmark)

    def launch_without_graphs(compile_fx: ModuleType) -> None:
        def cudagraphify(model: Any, *args: Any, **options: Any) -> Any:
            gpu.note("torch.compile's kernels were launched one by one, and not as a graph")
            return model

        patching.replace(compile_fx, cudagraphify=cudagraphify)

    patching.after_import("torch._dynamo", keep_caches_apart)
    patching.after_import("torch._inductor.runtime.triton_helpers", keep_driver)
    patching.after_import("torch._inductor.runtime.benchmarking", try_once)
    patching.after_import("torch._inductor.compile_fx", launch_without_graphs)
