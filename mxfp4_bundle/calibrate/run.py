"""The steps of `calibrate`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.aiter_tables import TunedGemm, read_tuned
from mxfp4_bundle.base.errors import InputError, UnjudgedError
from mxfp4_bundle.calibrate import calibration, experiments, experts, submissions
from mxfp4_bundle.calibrate.calibration import SMALL_M, summarize
from mxfp4_bundle.calibrate.observations import Observation, in_parallel, observation_of
from mxfp4_bundle.timing.parameters import Parameters, load_parameters


def calibrate(
    table: Path,
    moe_tables: Sequence[Path],
    times: Path | None,
    settings: Settings,
    only_score: bool,
) -> tuple[Parameters, dict[str, Any]]:
    """The parameters, and their errors by group of rows."""
    if not (rows := [row for row in read_tuned(table) if row.is_assembly]):
        raise InputError(f"{table}: no row has a time for an assembly kernel on an MI355X's CUs")
    layers = [layer for path in moe_tables for layer in experts.read_layers(path)]
    files = submissions.read_times(times) if times else {}
    every = [
        s for file, each in files.items() for s in submissions.samples_of(file, each, settings)
    ]
    submitted, model = submissions.distinct(every), load_parameters()
    moe = list(
        filter(None, in_parallel(experts.observation_of, layers, "emulating AMD's MoE kernels"))
    )
    tried = experiments.observations()
    tested = calibration.held_out((row.k, row.n) for row in rows)
    if not only_score:
        fitted = calibration.thinned([row for row in rows if (row.k, row.n) not in tested])
        observations = filter(None, in_parallel(observation_of, fitted, "emulating AMD's kernels"))
        model = calibration.fit([*observations, *moe, *tried, *submitted], model)

    def ratio_of(row: TunedGemm) -> float | None:
        observation = observation_of(row)
        return observation.ratio(model) if observation else None

    found = zip(rows, in_parallel(ratio_of, rows, "scoring"), strict=True)
    if not (ratios := [(row, ratio) for row, ratio in found if ratio]):
        raise UnjudgedError("none of the rows' kernels could be run")
    result = summarize(ratio for _, ratio in ratios)
    result["not_run"] = len(rows) - len(ratios) + len(layers) - len(moe)
    result["small_m"] = summarize(ratio for row, ratio in ratios if row.m <= SMALL_M)
    blind = [(row, ratio) for row, ratio in ratios if (row.k, row.n) in tested]
    result["held_out"] = summarize(ratio for _, ratio in blind)
    result["held_out_small_m"] = summarize(ratio for row, ratio in blind if row.m <= SMALL_M)
    result["moe"] = summarize(each.ratio(model) for each in moe)
    result["experiments"] = summarize(each.ratio(model) for each in tried)
    result["experiments"] |= {"measured_by": experiments.CREDIT, "each": _listed(tried, model)}
    unseen = {"kernel": result["held_out"]}
    if submitted:
        result["submissions_not_run"] = sum(map(len, files.values())) - len(every)
        result["submissions"] = summarize(each.ratio(model) for each in submitted)
        blind_to_author = summarize(calibration.by_other_authors(submitted, model))
        result["other_authors"] = unseen["leaderboard"] = blind_to_author
    return model if only_score else _with_errors(model, unseen), result


def _listed(observations: list[Observation], model: Parameters) -> list[dict[str, Any]]:
    return [
        {"name": s.group, "measured_us": s.measured_us, "estimated_us": s.estimated_us(model)}
        for s in observations
    ]


def _with_errors(model: Parameters, by_timer: dict[str, dict[str, Any]]) -> Parameters:
    figures = {}
    for timer, errors in by_timer.items():
        figures[f"{timer}_error"] = errors["median_error"]
        figures[f"{timer}_error_p90"] = errors["p90_error"]
    return replace(
        model, **{name: max(round(each, 3), 0.001) for name, each in figures.items() if each}
    )
