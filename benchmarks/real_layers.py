"""Compares the untuned HIP defaults with AMD's times and engines' kernels, on real models' layers.

Usage: python benchmarks/real_layers.py AITER_CHECKOUT [--amds-paths] [--m M]... [--layer NxK]...

Our times are estimated under the timer of AMD's tables. AMD's are measured, from the table in the
checkout. The Triton kernels that vLLM and SGLang choose are estimated, at M up to 64 unless
`--amds-paths` asks for every M.
"""

import argparse
import math
import statistics
from collections.abc import Callable
from pathlib import Path

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.scratch import scratch_folder
from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import Config
from mxfp4_bundle.bundle.variants import Catalog
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.ops.problem import OpProblem
from mxfp4_bundle.profile import CaseProfile, profile_cases
from mxfp4_bundle.report.comparisons import print_comparison
from mxfp4_bundle.report.console import console
from mxfp4_bundle.serving.comparison import Comparison, Point, compare
from mxfp4_bundle.timing.parameters import load_parameters

BATCHES = (1, 16, 64, 256, 1024, 8192)
SMALL_M = 64
LAYERS = {
    "Llama-3.3-70B": "10240x8192 57344x8192 8192x28672",
    "Llama-3.3-70B, TP 8": "1280x8192 8192x1024",
    "Llama-3.1-405B, TP 8": "2304x16384 16384x2048 16384x6656",
    "Qwen3-32B": "51200x5120",
    "Qwen3-32B, TP 8": "6400x5120",
    "DeepSeek-R1, TP 8": "3072x1536 7168x2048",
}


def over_amds(us: float | None, point: Point) -> float | None:
    measured = next(filter(None, (each.rival.measured_us for each in point.entrants)), None)
    return us / measured if us and measured else None


def over_tritons(point: Point) -> float | None:
    triton = (each for each in point.ranking if "afp4wfp4" in each.rival.kernel)
    return next((point.ours.over(each.times).quantized for each in triton), None)


def gemm_us(case: CaseProfile) -> float:
    """Our last launch. A fused one still quantizes A."""
    return case.launches[-1].span_us + load_parameters().amd_floor_us


RATIOS: dict[str, Callable[[CaseProfile, Point], float | None]] = {
    "our whole call over AMD's GEMM": lambda _, p: over_amds(p.ours.whole, p),
    "our GEMM's launch over AMD's GEMM": lambda case, p: over_amds(gemm_us(case), p),
    "quantized A, over AMD's GEMM": lambda _, p: over_amds(p.ours.quantized, p),
    "quantized A, over the engines' Triton": lambda _, p: over_tritons(p),
    "quantized A, over the strongest": lambda _, p: p.ratios.quantized,
    "floats, over the strongest": lambda _, p: p.ratios.whole,
}


def print_summary(results: list[tuple[Shape, CaseProfile, Point]]) -> None:
    for group, is_small in ((f"up to {SMALL_M}", True), (f"over {SMALL_M}", False)):
        print(f"M {group}: the geometric mean, and the worst")
        own = [each for each in results if (each[0].m <= SMALL_M) == is_small and each[1].launches]
        for name, ratio_of in RATIOS.items():
            if ratios := {shape: r for shape, *rest in own if (r := ratio_of(*rest))}:
                mean, worst = (
                    statistics.geometric_mean(ratios.values()),
                    max(ratios, key=ratios.get),
                )
                print(f"  {name:<40}{mean:.2f}  {ratios[worst]:.2f} at {worst}, of {len(ratios)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--amds-paths", action="store_true", help="estimate rivals at every M")
    parser.add_argument("--m", type=int, action="append")
    parser.add_argument("--layer", action="append")
    options = parser.parse_args()
    settings, catalog = Settings(aiter=options.checkout.resolve()), Catalog(None, "library")
    problem, most = OpProblem(is_library=True), math.inf if options.amds_paths else SMALL_M
    layers = options.layer or " ".join(LAYERS.values()).split()
    shapes = sorted({Shape.parse(f"{m}x{each}") for each in layers for m in options.m or BATCHES})
    choices = [catalog.choose(shape) for shape in shapes]
    with scratch_folder() as folder:
        file = folder / "library.py"
        file.write_text(render_draft(Config.from_choices(catalog, choices), "library"))
        ours = profile_cases(file, problem, problem.cases(shapes), settings, "kernel", "times")
        curves = compare(ours, {}, settings, most).layers
    print_comparison(console(), Comparison(curves))
    for choice, case in zip(choices, ours.cases, strict=True):
        spills = " SPILLS" * any(launch.spills for launch in case.launches)
        print(f"{choice.shape!s:<18}{case.bound:<18}{choice}{spills}")
    points = {curve.layer.at(point.batch): point for curve in curves for point in curve.points}
    print_summary([(s, case, points[s]) for s, case in zip(shapes, ours.cases, strict=True)])


if __name__ == "__main__":
    main()
