"""The outcome of `tune` for the terminal, and as JSON."""

from typing import Any

from rich.console import Console

from mxfp4_bundle.report.console import table
from mxfp4_bundle.timing.timers import DESCRIPTIONS, Timer
from mxfp4_bundle.tune import Outcome, Ranked

_SHOWN = 4
_REASONS = 3


def _shown(outcome: Outcome) -> list[Ranked]:
    measured = [entry for entry in outcome.ranking if entry.basis == "measured"]
    shown, estimate = outcome.ranking[: len(measured) + _SHOWN], outcome.current_estimate
    if estimate and estimate.us and all(entry.choice != outcome.current for entry in shown):
        shown.append(Ranked(outcome.current, estimate.us, "estimated", estimate.instructions))
    return shown


def print_outcomes(out: Console, outcomes: list[Outcome], timer: Timer, all_reasons: bool) -> None:
    for outcome in outcomes:
        dropped = outcome.dropped.total()
        out.print(
            f"{outcome.current.label}: {outcome.points:,} points, {outcome.tried} run, "
            f"{dropped} dropped as illegal or failing; "
            + ("converged" if outcome.has_converged else "ran out of time, and a rerun goes on"),
            style="bold",
        )
        rows = table("", "candidate", "basis", right=("µs", "instructions"))
        for entry in _shown(outcome):
            marks = ["winner"] * (entry is outcome.winner) + ["current"] * (
                entry.choice == outcome.current
            )
            rows.add_row(
                ", ".join(marks),
                str(entry.choice),
                entry.basis,
                f"{entry.us:.2f}",
                f"{entry.instructions:,}" if entry.instructions else "-",
            )
        out.print(rows)
        reasons = outcome.dropped.most_common(None if all_reasons else _REASONS)
        for (variant, reason), count in reasons:
            which = f"{count} of {variant}" + ", the first because" * (count > 1)
            out.print(f"  dropped {which}: {reason}", style="dim", soft_wrap=True)
        if more := len(outcome.dropped) - len(reasons):
            out.print(f"  --reasons lists {more} more", style="dim")
        for note in outcome.notes:
            out.print(f"  note: {note}", soft_wrap=True)
        if not outcome.winner:
            out.print(
                "  no winner: "
                + ("none passed" if outcome.tried else "the budget was too short; try --budget 60")
            )
        out.print()
    out.print(
        f"Estimated times come from the timing model, for {DESCRIPTIONS[timer]}. "
        "Measured ones come from results.jsonl, on a gfx950. "
        "A range's estimate is the geometric mean over several M. "
        "A winner has passed verify --strict on the emulator.",
        soft_wrap=True,
    )


def outcomes_json(outcomes: list[Outcome]) -> dict[str, Any]:
    def entry(ranked: Ranked) -> dict[str, Any]:
        choice = {"variant": ranked.choice.variant.name, "params": ranked.choice.params}
        return choice | {
            "us": ranked.us,
            "basis": ranked.basis,
            "instructions": ranked.instructions,
        }

    cases = [
        vars(outcome.current.shape)
        | {
            "points": outcome.points,
            "min_m": outcome.current.min_batch,
            "tried": outcome.tried,
            "converged": outcome.has_converged,
            "winner": outcome.winner and entry(outcome.winner),
            "ranking": list(map(entry, outcome.ranking)),
            "dropped": [
                {"variant": v, "reason": r, "count": n} for (v, r), n in outcome.dropped.items()
            ],
            "notes": outcome.notes,
        }
        for outcome in outcomes
    ]
    return {"cases": cases}
