"""A bench run for the terminal."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console

from mxfp4_bundle.backends.probe import GpuInfo
from mxfp4_bundle.bench import ShapeTime, geomean_us
from mxfp4_bundle.report.console import table
from mxfp4_bundle.report.measurements import spell_time
from mxfp4_bundle.report.verdicts import print_finding


class Timed(NamedTuple):
    name: str
    times: list[ShapeTime]


def print_benchmarks(out: Console, gpu: GpuInfo, first: Timed, other: Timed | None) -> None:
    against = ("against µs", "speed-up") if other else ()
    rows = table("shape", right=("mean µs", "best", "worst", "runs", *against))
    for index, time in enumerate(first.times):
        cells = [_mean(time), "", "", ""]
        if each := time.measurement:
            cells[1:] = [_figure(each.best_us), _figure(each.worst_us), str(each.runs)]
        if other:
            theirs = other.times[index]
            cells += [_mean(theirs), _speed_up([time], [theirs])]
        rows.add_row(str(time.shape), *cells)
    cells = [_figure(geomean_us(first.times)), "", "", ""]
    if other:
        cells += [_figure(geomean_us(other.times)), _speed_up(first.times, other.times)]
    rows.add_row("geometric mean", *cells, style="bold")
    out.print(rows)
    for timed in filter(None, (first, other)):
        _print_findings(out, timed)
    subject = f"{first.name} against {other.name}" if other else first.name
    if references := sorted({time.reference for time in first.times if time.reference}):
        checked = f"each result checked with {' or '.join(references)}"
        out.print(f"\nMeasured: {subject} on {gpu}; cold caches, {checked}.", soft_wrap=True)
        if not gpu.is_gfx950:
            out.print("This GPU is not a gfx950: its times say nothing about the MI355X.")


def _print_findings(out: Console, timed: Timed) -> None:
    findings = dict.fromkeys(finding for time in timed.times for finding in time.findings)
    if findings:
        out.print(f"\n{timed.name}:", style="bold", soft_wrap=True)
    for finding in findings:
        print_finding(out, finding, [str(t.shape) for t in timed.times if finding in t.findings])


def _mean(time: ShapeTime) -> str:
    return spell_time(time.measurement) if time.measurement else time.verdict


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.2f}"


def _speed_up(ours: Sequence[ShapeTime], theirs: Sequence[ShapeTime]) -> str:
    mine, other = geomean_us(ours), geomean_us(theirs)
    return f"{other / mine:.2f}x" if mine and other else "-"
