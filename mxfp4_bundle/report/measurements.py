"""Recorded times for the terminal."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rich.console import Console

from mxfp4_bundle.leaderboard.records import Measurement
from mxfp4_bundle.report.console import table


class Estimate(NamedTuple):
    estimated_us: float | None = None
    estimate_of: str | None = None


def spell_time(measurement: Measurement | None) -> str:
    if measurement is None:
        return "-"
    error = f" ± {measurement.err_us:.3f}" if measurement.err_us else ""
    return f"{measurement.mean_us:,.2f}{error}"


def print_measurements(
    out: Console,
    measurements: Sequence[Measurement],
    estimates: Mapping[Measurement, Estimate] | None = None,
) -> None:
    figures = ("measured µs", "estimated µs, MI355X") if estimates else ("measured µs",)
    rows = table("shape", "device", "from", "kernel", right=figures)
    if estimates:
        rows.add_column("estimate of", overflow="fold")
    for each in measurements:
        kernel = f"file {each.file_hash}" if each.file_hash else "unknown"
        cells = [
            ("" if each.is_of_gemm else f"{each.board}: ") + str(each.shape or "geometric mean"),
            each.device,
            f"{each.source}, {each.mode}",
            f"{each.kernel.variant} {each.kernel.id}" if each.kernel else kernel,
            spell_time(each),
        ]
        if estimates:
            time, subject = estimates.get(each, Estimate())
            cells += [f"{time:,.2f}", subject or ""] if time else ["-", ""]
        rows.add_row(*cells)
    out.print(rows)
