"""Estimates mixture of experts beside its physical limit and what others have measured.

Usage: python benchmarks/experts.py board
       python benchmarks/experts.py layers AITER_CHECKOUT [--tokens N]... [--layer NAME]...

`board` is the submission that `init --board` starts, under the ranked timer. `layers` is a
library's defaults for the range that `init --model` lists, under the timer of AMD's tables. Ours
always include sorting and quantizing, and the routing is drawn as the leaderboard draws it. The
limit is the bytes of the experts that uniform routing hits, with x and y, at 6.3 TB/s.
"""

import argparse
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.files import DATA_DIR
from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import Config, load_config
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.bundle.variants import Catalog
from mxfp4_bundle.ops.moe.shape import MoeShape
from mxfp4_bundle.ops.moe.tables import measured_us
from mxfp4_bundle.ops.registry import OPS
from mxfp4_bundle.profile import profile
from mxfp4_bundle.serving.project import MAX_BATCH

BYTES_PER_US = 6.3e6
TOKENS = (1, 16, 64, 256, 2048)
LAYERS = {
    "DeepSeek-R1, TP 8": MoeShape(1, 7168, 256, 257, 9, shared=1),
    "DeepSeek-R1, EP 8": MoeShape(1, 7168, 2048, 32, 8),
    "Kimi-K2, TP 4": MoeShape(1, 7168, 512, 384, 8),
    "Qwen3.5-397B, TP 4": MoeShape(1, 4096, 256, 512, 10),
    "MiniMax-M2.5, TP 2": MoeShape(1, 3072, 768, 256, 8),
    "DeepSeek-V4-Pro, TP 8": MoeShape(1, 7168, 384, 384, 6, "clamped_silu", "mxfp8"),
    "Kimi-K3, TP 8, MXFP8": MoeShape(1, 3584, 384, 896, 16, "situ", "mxfp8"),
    "Kimi-K3, TP 8, bf16": MoeShape(1, 3584, 384, 896, 16, "situ", "bf16"),
    "gpt-oss-120b, TP 2": MoeShape(1, 3072, 1536, 128, 4, "swiglu_oai", "bf16"),
}


def rows(config: Config, shapes: list[MoeShape], timer: str):
    """Each shape with its limit, its estimate and the rest of its line."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "experts.py")).write_text(render_draft(config, config.target))
        cases = profile(file, shapes, settings=Settings(), timer=timer).cases
    for shape, case in zip(shapes, cases, strict=True):
        if not case.estimated_us:
            raise SystemExit(f"{shape}: {case.findings[0].message}")
        spans = " + ".join(f"{launch.span_us:.1f}" for launch in case.launches)
        spills = " SPILLS" * any(launch.spills for launch in case.launches)
        rest = f"  {spans}  {config.entry_for(shape).choice}{spills}"
        yield shape, OPS["moe"].work(shape).bytes / BYTES_PER_US, case.estimated_us, rest


def board() -> None:
    config = load_config(DATA_DIR / "templates/starter/amd-moe-mxfp4.yaml")
    print(f"{'tokens, experts, width':<24}{'limit':>8}{'ours':>8}  launches, and our choice")
    found = list(rows(config, list(OPS["moe"].benchmark_seeds), "ranked"))
    for shape, limit, ours, rest in found:
        name = f"{shape.tokens}, {shape.experts}, {shape.intermediate}"
        print(f"{name:<24}{limit:8.1f}{ours:8.1f}{rest}")
    limit, ours = (statistics.geometric_mean(row[i] for row in found) for i in (1, 2))
    print(f"{'geometric mean':<24}{limit:8.1f}{ours:8.1f}")


def layers(checkout: Path, names: list[str], batches: list[int]) -> None:
    catalog, ratios = Catalog(None, "library"), defaultdict(list)
    print(f"{'layer':<22}{'tokens':>7}{'limit':>8}{'ours':>8}{'AMD':>8}{'ratio':>7}  launches")
    for name in names:
        shapes = [LAYERS[name].at(tokens) for tokens in batches]
        ranges = catalog.cover(Span(LAYERS[name].at(MAX_BATCH), 1))
        used = [each for each in ranges if any(each.span.overlaps(Span.of(s)) for s in shapes)]
        config = Config.from_choices(catalog, used, target="library")
        for shape, limit, ours, rest in rows(config, shapes, "kernel"):
            amd = measured_us(checkout, shape)
            ratios[shape.inputs, shape.tokens] += [ours / amd] if amd else []
            theirs = f"{amd:8.1f}{ours / amd:7.2f}" if amd else f"{'-':>8}{'-':>7}"
            print(f"{name:<22}{shape.tokens:>7}{limit:8.1f}{ours:8.1f}{theirs}{rest}", flush=True)
    for (inputs, tokens), each in ratios.items():
        if each:
            mean = statistics.geometric_mean(each)
            print(f"{inputs}, {tokens} tokens: ours over AMD's {mean:.2f}, worst {max(each):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["board", "layers"])
    parser.add_argument("checkout", type=Path, nargs="?")
    parser.add_argument("--tokens", type=int, action="append")
    parser.add_argument("--layer", action="append", choices=LAYERS)
    options = parser.parse_args()
    if options.which == "board":
        board()
    elif options.checkout:
        layers(options.checkout, options.layer or list(LAYERS), options.tokens or list(TOKENS))
    else:
        parser.error("`layers` needs a checkout of ROCm/aiter")
    print("In µs. AMD measured its own, mostly without sorting and quantizing. Ours are estimated.")


if __name__ == "__main__":
    main()
