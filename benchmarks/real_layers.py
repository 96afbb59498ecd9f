"""Compares the untuned HIP defaults with AMD's measured times, on real models' layers.

Usage: python benchmarks/real_layers.py AITER_CHECKOUT [--amds-paths] [--m M]... [--layer NxK]...

Our times are estimated under the timer of AMD's tables, and include quantizing A. AMD's are
measured, from the table in the checkout, plus an estimate of the launch that quantizes A. A shape
that the table lacks is left out of the ratios.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import Config
from mxfp4_bundle.bundle.variants import Catalog
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.fake_rocm.aiter_tables import fastest
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.profile import CaseProfile, profile
from mxfp4_bundle.serving.baseline import STOCK_PATH, measured_us

BATCHES = (1, 16, 64, 256, 1024, 8192)
LAYERS = {
    "Llama-3.3-70B": "10240x8192 8192x8192 57344x8192 8192x28672",
    "Llama-3.3-70B, TP 8": "1280x8192 8192x1024 7168x8192 8192x3584",
    "Llama-3.1-405B, TP 8": "2304x16384 16384x2048 13312x16384 16384x6656",
    "Qwen3-32B": "10240x5120 5120x8192 51200x5120 5120x25600",
    "Qwen3-32B, TP 8": "1280x5120 5120x1024 6400x5120 5120x3200",
    "DeepSeek-R1, TP 8": "2112x7168 3072x1536 4096x512 7168x2048 4608x7168 7168x2304",
}
FUSED_TRITON = Path(__file__).with_name("aiters_fused_triton.py")


def estimates(
    file: Path, shapes: list[Shape], aiter: Path | None = None
) -> dict[Shape, CaseProfile]:
    cases = (
        profile(file, shapes, settings=Settings(aiter=aiter), timer="kernel").cases
        if shapes
        else []
    )
    return dict(zip(shapes, cases, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--amds-paths", action="store_true", help="estimate AMD's two paths too")
    parser.add_argument("--m", type=int, action="append")
    parser.add_argument("--layer", action="append")
    options = parser.parse_args()
    checkout, layers = (
        options.checkout.resolve(),
        options.layer or " ".join(LAYERS.values()).split(),
    )
    shapes = [Shape.parse(f"{m}x{layer}") for layer in layers for m in options.m or BATCHES]
    catalog = Catalog(None)
    choices = {shape: catalog.choose(shape) for shape in shapes}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "library.py")
        file.write_text(render_draft(Config.from_choices(catalog, choices.values()), "library"))
        ours = estimates(file, shapes)
    small = [shape for shape in shapes if shape.m <= 64]
    paths = [
        estimates(path, each if options.amds_paths else [], checkout)
        for path, each in ((STOCK_PATH, shapes), (FUSED_TRITON, small))
    ]
    table = measured_us(aiter_kernels.tuned_tables(checkout))
    measured = {shape: us for shape in shapes if (us := table.get((shape.m, shape.n, shape.k)))}
    alone = fastest(aiter_kernels.tuned_tables(checkout))

    print(
        f"{'M x N x K':<20}{'limit':>8}{'ours':>8}{'AMD':>8}{'ratio':>7}"
        f"{'asm':>8}{'Triton':>8}  our choice"
    )
    ratios = {}
    for shape, case in ours.items():
        if case.estimated_us and shape in measured:
            ratios[shape] = case.estimated_us / measured[shape]
        theirs = [path[shape].estimated_us if shape in path else None for path in paths]
        times = [case.limit.us, case.estimated_us, measured.get(shape), *theirs]
        limit, mine, amd, *rest = (f"{time:8.1f}" if time else f"{'-':>8}" for time in times)
        ratio = f"{ratios[shape]:7.2f}" if shape in ratios else f"{'-':>7}"
        spills = " SPILLS" * any(launch.spills for launch in case.launches)
        print(f"{shape!s:<20}{limit}{mine}{amd}{ratio}{''.join(rest)}  {choices[shape]}{spills}")
    for name, is_small in (("up to 64", True), ("256 and up", False)):
        if group := [ratio for shape, ratio in ratios.items() if (shape.m <= 64) == is_small]:
            mean = statistics.geometric_mean(group)
            print(
                f"M {name}: ours over AMD's {mean:.2f}, worst {max(group):.2f}, {len(group)} shapes"
            )
            bare = [
                ours[shape].estimated_us / alone[shape.m, shape.n, shape.k].measured_us
                for shape in ratios
                if (shape.m <= 64) == is_small
            ]
            print(f"  with no quantizer added to AMD's: {statistics.geometric_mean(bare):.2f}")
    print(
        "In µs. `AMD` is measured by AMD, plus a quantizing launch; every other time is estimated."
    )


if __name__ == "__main__":
    main()
