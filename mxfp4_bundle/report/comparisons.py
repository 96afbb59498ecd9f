"""A library against what engines run, for the terminal."""

from collections.abc import Iterator

from rich.console import Console

from mxfp4_bundle.report.console import table
from mxfp4_bundle.serving.comparison import Comparison, Point, Times

BASIS = (
    "Our times are estimated, under the timer of AMD's tables. A measured time is AMD's own. From "
    "floats, a rival also pays an estimate of the launch that quantizes them. With quantized "
    "input, neither side does. AMD's times for experts mostly leave out sorting and quantizing, "
    "and ours never do. Both include only the library's layers. Nothing ran on a GPU here."
)
NO_CHECKOUT = (
    "vLLM and SGLang are missing, and may be faster than these rivals: their Triton kernels need "
    "--aiter DIR, a checkout of ROCm/aiter. That has newer tables too."
)
UNKNOWN = "Where a time is unknown, AMD's table lacks the shape and its kernel gave no estimate."
HEADINGS = ("M", "engine", "kernel", "its time is")
TIMES = ("floats µs", "ratio", "quantized µs", "ratio")


def sections(comparison: Comparison) -> dict[str, list[Point]]:
    layers = {
        f"{each.layer.spelled('M')}, {each.calls} in a step": each.points
        for each in comparison.layers
    }
    return layers | ({"a whole step": comparison.step} if comparison.step else {})


def rows(point: Point) -> list[list[str]]:
    """Ours, and then each rival with our time over its own, the strongest first."""
    found = [[str(point.batch), "ours", "we lose" * point.loses, "estimated", *_cells(point.ours)]]
    for each in point.ranking:
        if each.rival.kernel:
            cells = _cells(each.times, point.ours.over(each.times))
            found.append(["", each.rival.engine, each.rival.kernel, each.basis, *cells])
    return found


def _cells(times: Times, ratios: Times | None = None) -> Iterator[str]:
    for us, ratio in zip(times, ratios or (None, None), strict=True):
        yield f"{us:,.1f}" if us else "-"
        yield f"{ratio:.2f}" if ratio else ""


def caveats(comparison: Comparison) -> list[str]:
    points = (point for layer in comparison.layers for point in layer.points)
    unknown = (each for point in points for each in point.ranking if not each.times.whole)
    return sorted({NO_CHECKOUT if each.rival.needs_checkout else UNKNOWN for each in unknown})


def print_comparison(out: Console, comparison: Comparison) -> None:
    for name, points in sections(comparison).items():
        section = table(*HEADINGS, right=TIMES)
        for point in points:
            for row in rows(point):
                section.add_row(*row, style="red" * point.loses)
        out.print(name, section, "", sep="\n")
    out.print(BASIS, *caveats(comparison), sep="\n")
    if comparison.remedy:
        out.print(
            f"To give aiter the ranges that lose by over 5%:\n  {comparison.remedy}", soft_wrap=True
        )
