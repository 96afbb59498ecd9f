"""A calibration's errors and parameters for the terminal."""

from typing import Any

from rich.console import Console

from mxfp4_bundle.report.console import table
from mxfp4_bundle.timing.parameters import Parameters

_GROUPS = {
    "small_m": "M <= 256",
    "held_out": "held out",
    "held_out_small_m": "held out, M <= 256",
    "moe": "AMD's MoE kernels",
    "experiments": "experiments",
    "submissions": "submissions, each code once",
    "other_authors": "the same, fitted without the author",
}


def print_calibration(out: Console, result: dict[str, Any]) -> None:
    errors = table("rows", right=("count", "median error", "90th percentile"))
    groups = {"all": result} | {name: result[key] for key, name in _GROUPS.items() if key in result}
    for name, group in groups.items():
        if group["rows"]:
            errors.add_row(
                name,
                str(group["rows"]),
                f"{group['median_error']:.1%}",
                f"{group['p90_error']:.1%}",
            )
    values = table("parameter", right=("value", "before fitting"))
    for name, value in result["parameters"].items():
        values.add_row(name, f"{value:g}", f"{getattr(Parameters, name):g}")
    experiments = table("experiment", right=("measured µs", "estimated µs"))
    for each in result["experiments"]["each"]:
        experiments.add_row(
            each["name"], f"{each['measured_us']:.2f}", f"{each['estimated_us']:.2f}"
        )
    out.print(errors, "", experiments, "", values, "")
    out.print(f"The experiments were measured in {result['experiments']['measured_by']}.")
    if result["not_run"]:
        out.print(
            f"{result['not_run']} rows are left out: their kernels are not here, or cannot run."
        )
    if count := result.get("submissions_not_run"):
        out.print(f"{count} of the submissions' times are left out: their cases get no estimate.")
    out.print("Errors compare estimates from emulated instructions with measured times.")
