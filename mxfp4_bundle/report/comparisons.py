"""A library against the stock aiter path, for the terminal."""

from rich.console import Console

from mxfp4_bundle.report.console import table
from mxfp4_bundle.serving.comparison import Comparison, Point

BASIS = (
    "Our times are estimated, under the timer of AMD's tables. Where aiter's is measured, it is "
    "AMD's own figure for the GEMM plus an estimate of the launch that quantizes A. Both include "
    "only the library's layers. Nothing ran on a GPU here."
)
UNKNOWN = (
    "Where aiter's is unknown, AMD's table lacks the shape and its kernel could not be estimated. "
    "--aiter DIR, a checkout of ROCm/aiter, has newer tables."
)
HEADINGS = ("layer", "M", "ours µs", "aiter µs", "aiter's is", "ratio", "")


def sections(comparison: Comparison) -> dict[str, list[Point]]:
    layers = {
        f"{each.n}x{each.k}, {each.calls} in a step": each.points for each in comparison.layers
    }
    return layers | ({"a whole step": comparison.step} if comparison.step else {})


def cells(point: Point) -> list[str]:
    ours, aiter = (f"{us:,.1f}" if us else "-" for us in (point.ours, point.aiter))
    basis = "measured" if point.is_measured else "estimated" if point.aiter else "unknown"
    return [
        str(point.m),
        ours,
        aiter,
        basis,
        f"{point.ratio:.2f}" if point.ratio else "-",
        "we lose" * point.loses,
    ]


def print_comparison(out: Console, comparison: Comparison) -> None:
    rows = table(HEADINGS[0], right=HEADINGS[1:])
    for name, points in sections(comparison).items():
        for point in points:
            rows.add_row(name * (point is points[0]), *cells(point), style="red" * point.loses)
    out.print(rows, "", BASIS, sep="\n")
    if not all(point.aiter for points in sections(comparison).values() for point in points):
        out.print(UNKNOWN)
    if comparison.remedy:
        out.print(
            f"To give aiter the ranges that lose by over 5%:\n  {comparison.remedy}", soft_wrap=True
        )
