"""A profile's tables, and their printing in the terminal."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.profile import CaseProfile, LaunchProfile, Profile
from mxfp4_bundle.profile.kernels import KernelProfile, ProgramProfile
from mxfp4_bundle.profile.results import InstructionCost, LineCost
from mxfp4_bundle.report.console import table
from mxfp4_bundle.report.names import kernel_label, shortened
from mxfp4_bundle.report.verdicts import print_finding


@dataclass(frozen=True)
class Summary:
    """The first `labels` columns hold words, the next `times` times, and the rest instructions."""

    headings: list[str]
    rows: list[list[str]]
    labels: int
    times: int


def summarize(ours: Profile, other: Profile | None = None) -> Summary:
    def columns(
        heading: str, others_heading: str, figure: Callable[[CaseProfile], float | None]
    ) -> list[tuple[str, Sequence[float | None]]]:
        values = [figure(case) for case in ours.cases]
        if not other:
            return [(heading, values)]
        others = [figure(case) for case in other.cases]
        return [(heading, values), (others_heading, others), ("ratio", _ratios(values, others))]

    times = [
        ("limit µs", [case.limit.us for case in ours.cases]),
        *columns("estimate µs", "other's µs", lambda case: case.estimated_us),
    ]
    figures = times + columns("instructions", "other's instructions", lambda c: c.instructions)
    rows = [[str(case.shape), case.bound or "no estimate"] for case in ours.cases]
    rows.append(["geometric mean", ""])
    for heading, values in figures:
        known = [value for value in values if value]
        mean = statistics.geometric_mean(known) if len(known) == len(values) else None
        style = ",.0f" if heading.endswith("instructions") else ".2f"
        for row, value in zip(rows, [*values, mean], strict=True):
            row.append(format(value, style) if value else "-")
    headings = ["shape", "bound by", *(heading for heading, _ in figures)]
    return Summary(headings, rows if len(rows) > 2 else rows[:1], 2, len(times))


def summarize_kernels(profile: ProgramProfile) -> Summary:
    rows = []
    for kernel in profile.kernels:
        times = sorted(each.each_us for each in kernel.repeats)
        each = " to ".join(dict.fromkeys(f"{us:.2f}" for us in times[:1] + times[-1:]))
        total = f"{'over ' * bool(kernel.unestimated)}{kernel.total_us:,.2f}" if times else "-"
        bound = kernel.main.launch.bound if kernel.main else "no estimate"
        rows.append([shortened(kernel.name), bound, f"{kernel.launches:,}", each or "-", total])
    return Summary(["kernel", "bound by", "launches", "estimated µs each", "in all"], rows, 2, 3)


def _ratios(tops: Sequence[float | None], bottoms: Sequence[float | None]) -> list[float | None]:
    return [a / b if a and b else None for a, b in zip(tops, bottoms, strict=True)]


def size(count: float) -> str:
    if count < 1e3:
        return f"{count:.0f} bytes"
    return f"{count / 1e6:.2f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def limit_in_words(case: CaseProfile) -> str:
    limit = case.limit
    if not case.work:
        return f"limit {limit.us:.2f} µs to launch; the problem does not say how much work it is"
    return (
        f"limit {limit.us:.2f} µs: a launch, and then "
        f"{limit.memory_us:.2f} to move {size(limit.bytes)} or {limit.mfma_us:.2f} for MFMAs; "
        f"the timer never shows less than {limit.floor_us:.2f}"
    )


def launch_facts(case: CaseProfile, launch: LaunchProfile) -> dict[str, str]:
    def shares(values: dict[str, float]) -> str:
        ordered = sorted(values.items(), key=lambda item: -item[1])
        return ", ".join(f"{name} {share:.0%}" for name, share in ordered if share > 0.005) or "-"

    classes = ", ".join(f"{name} {count:,}" for name, count in launch.instruction_classes.items())
    sampled = " (scaled up from the first workgroups)" * launch.is_sampled
    units = f"{launch.compute_units} of {hardware.COMPUTE_UNITS} CUs"
    waves = f"{launch.waves_per_simd:g} of {hardware.WAVES_PER_SIMD} waves"
    needs = f"; the GEMM needs {size(case.limit.bytes)}" if case.work else ""
    grid, block = ("x".join(map(str, axes)) for axes in (launch.grid, launch.block))
    return {
        "estimate": f"{launch.span_us:.2f} µs beyond its launch, bound by {launch.bound}",
        "launch": f"grid {grid}, block {block}, on {units}",
        "occupancy": f"room for {waves} on a SIMD",
        "resources": f"{launch.vector_registers} vector and {launch.scalar_registers} scalar "
        f"registers, {launch.spills} spills, {launch.lds_bytes:,} bytes of LDS",
        "instructions": f"{launch.instructions:,}{sampled}: {classes}",
        "bytes": f"{size(launch.l1_fill_bytes)} into L1, {size(launch.memory_bytes)} "
        f"between L2 and memory{needs}",
        "bank conflicts": f"{launch.bank_conflict_cycles:,} cycles",
        "waves' time": shares(launch.activities),
        "units busy": shares(launch.resources),
    }


def shared_findings(profile: Profile) -> dict[Finding, list[str]]:
    """Each finding once, with the shapes that have it."""
    shapes: dict[Finding, list[str]] = {}
    for case in profile.cases:
        for finding in case.findings:
            shapes.setdefault(finding, []).append(str(case.shape))
    return shapes


def print_findings(out: Console, profile: Profile) -> None:
    for finding, shapes in shared_findings(profile).items():
        print_finding(out, finding, [f"{', '.join(shapes)} of {profile.file}"])
        out.print()


def code_by_line(launch: LaunchProfile) -> list[tuple[LineCost, list[InstructionCost]]]:
    code: dict[str, list[InstructionCost]] = {}
    for instruction in launch.code:
        code.setdefault(instruction.where, []).append(instruction)
    return [(line, code.get(line.where, [])) for line in launch.lines]


def print_profile(out: Console, ours: Profile, other: Profile | None = None) -> None:
    for case in ours.cases:
        if case.estimated_us:
            _print_case(out, ours.file, case)
    if other:
        for note in dict.fromkeys(note for case in other.cases for note in case.notes):
            out.print(f"note on {other.file}: {note}\n")
    for profile in filter(None, (ours, other)):
        print_findings(out, profile)
    _print_summary(out, summarize(ours, other))
    out.print(f"{ours.file}; the other is {other.file}" if other else ours.file, soft_wrap=True)
    out.print(f"Times are {ours.basis}. {ours.disclaimer}")


def print_kernels(out: Console, profile: ProgramProfile) -> None:
    for case, kernel in zip(profile.cases, profile.kernels, strict=False):
        heading = f"{shortened(kernel.name)}: estimated {case.estimated_us:.2f} µs"
        out.print(f"\n{heading}{which_launches(kernel)}", style="bold")
        _print_launch(out, case, case.launches[0])
    if profile.kernels:
        out.print()
        _print_summary(out, summarize_kernels(profile))
        out.print(f"Times are {profile.basis}. {profile.disclaimer}")


def which_launches(kernel: KernelProfile) -> str:
    """Those that its figures are of, if they are not of all."""
    count = kernel.main.launches if kernel.main else 0
    return f", for {count:,} of its {kernel.launches:,} launches" * (count < kernel.launches)


def _print_summary(out: Console, summary: Summary) -> None:
    """In a narrow terminal, the instructions get a table of their own."""

    def part(columns: Sequence[int]) -> Table:
        result = table(
            *(summary.headings[i] for i in columns if i < summary.labels),
            right=tuple(summary.headings[i] for i in columns if i >= summary.labels),
        )
        for row in summary.rows:
            result.add_row(*(row[i] for i in columns))
        return result

    every, first_count = range(len(summary.headings)), summary.labels + summary.times
    width = out.measure(part(every), options=out.options.update_width(out.width + 1)).maximum
    is_whole = width <= out.width or first_count == len(every)
    parts = [every] if is_whole else [every[:first_count], [0, *every[first_count:]]]
    for columns in parts:
        out.print(part(columns), "")


def _print_case(out: Console, file: str, case: CaseProfile) -> None:
    out.print(
        f"{case.shape}: estimated {case.estimated_us:.2f} ± {case.likely_error_us:.2f} µs",
        style="bold",
    )
    out.print(Padding.indent(limit_in_words(case), 2))
    for launch in case.launches:
        out.print(Padding.indent(Text(kernel_label(file, case.shape, launch.kernel), "cyan"), 2))
        _print_launch(out, case, launch)
    for note in case.notes:
        out.print(Padding.indent(f"note: {note}", 2))
    out.print()


def _print_launch(out: Console, case: CaseProfile, launch: LaunchProfile) -> None:
    facts = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, value in launch_facts(case, launch).items():
        facts.add_row(name, value)
    lines = (
        f"{line.share:3.0%} {line.where}: {line.reason} ({line.instructions:,} instructions)"
        + f"\n    {line.text.strip()[:72]}" * bool(line.text.strip())
        for line in launch.costliest_lines
    )
    facts.add_row("costliest lines", "\n".join(lines) or "-")
    out.print(Padding.indent(facts, 4))
