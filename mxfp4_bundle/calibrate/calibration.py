"""Fits the model to measured times, and scores it on them."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from mxfp4_bundle.base import progress
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.calibrate.observations import Observation, in_parallel
from mxfp4_bundle.timing.parameters import FITTED_TO_KERNELS, FITTED_TO_SUBMISSIONS, Parameters

SMALL_M = 256
_MOST_OF_A_SIZE = 70  # the fit takes about this many of AMD's small rows, and as many large ones
_PRIOR_WEIGHT = 0.3  # pulls a parameter that the data leaves free back to its published value
_STEP = 0.1  # of a logarithm: wide, because a replay is not smooth at a fine one
_ROUNDS = 2
_REACH = 1.0  # the most that a round moves a logarithm

Ratios = Callable[[Parameters], Iterable[float]]


def summarize(ratios: Iterable[float]) -> dict[str, Any]:
    """The median and 90th percentile of the errors, given estimates over measured times."""
    errors = [abs(ratio - 1) for ratio in ratios]
    median, p90 = np.percentile(errors, [50, 90]).tolist() if errors else (None, None)
    return {"rows": len(errors), "median_error": median, "p90_error": p90}


def held_out(weights: Iterable[tuple[int, int]]) -> set[tuple[int, int]]:
    """Every other (K, N), taken in turn by size."""
    return set(sorted(set(weights))[1::2])


def thinned(rows: Sequence[Any]) -> list[Any]:
    sizes = [r for r in rows if r.m <= SMALL_M], [r for r in rows if r.m > SMALL_M]
    return [row for each in sizes for row in each[:: max(1, len(each) // _MOST_OF_A_SIZE)]]


def fit(observations: list[Observation], start: Parameters) -> Parameters:
    """The timers that no observation was taken with keep their values in `start`.

    Replays are slow, so each round fits to power laws that stand in for them.
    """
    names: tuple[str, ...] = (*FITTED_TO_KERNELS, "amd_floor_us")
    if any(observation.timer in ("ranked", "benchmark") for observation in observations):
        names += FITTED_TO_SUBMISSIONS
    if (timed := sum(observation.timer is not None for observation in observations)) < 2 * len(
        names
    ):
        raise InputError(f"{timed} rows are too few to fit {len(names)} parameters; try --score")
    kept = {name: getattr(start, name) for name in FITTED_TO_SUBMISSIONS if name not in names}
    model = Parameters(**kept)
    for turn in range(_ROUNDS):
        model = _least_squares(_ratios_near(model, observations, f"round {turn + 1}"), names, model)
    return model


def _ratios_near(centre: Parameters, observations: list[Observation], what: str) -> Ratios:
    def log_spans(parameters: Parameters) -> np.ndarray:
        spans = in_parallel(lambda observation: observation.spans_us(parameters), observations)
        return np.log(np.maximum(np.concatenate(list(spans)), 1e-6))

    base, slopes = log_spans(centre), []
    for name in FITTED_TO_KERNELS:
        progress.tell(f"fitting, {what} of {_ROUNDS}: {name}")
        moved = dataclasses.replace(centre, **{name: getattr(centre, name) * np.exp(_STEP)})
        slopes.append((log_spans(moved) - base) / _STEP)
    ends = np.cumsum([len(observation.replays) for observation in observations])[:-1]

    def ratios(parameters: Parameters) -> Iterable[float]:
        moves = _logs(parameters, FITTED_TO_KERNELS) - _logs(centre, FITTED_TO_KERNELS)
        spans = np.split(np.exp(base + moves @ slopes), ends)
        return (
            each.ratio(parameters, s.tolist()) for each, s in zip(observations, spans, strict=True)
        )

    return ratios


def by_other_authors(observations: list[Observation], parameters: Parameters) -> list[float]:
    """Each submission's ratio, with the leaderboard's timers fitted again without its author."""
    spans = {observation: observation.spans_us(parameters) for observation in observations}
    ratios = []
    for author in dict.fromkeys(observation.group for observation in observations):
        others = [observation for observation in observations if observation.group != author]
        blind = _least_squares(
            lambda p, others=others: (each.ratio(p, spans[each]) for each in others),  # type: ignore[misc]
            FITTED_TO_SUBMISSIONS,
            parameters,
        )
        ratios += [each.ratio(blind, spans[each]) for each in observations if each.group == author]
    return ratios


def _logs(parameters: Parameters, names: Sequence[str]) -> np.ndarray:
    return np.log([getattr(parameters, name) for name in names])


def _least_squares(ratios: Ratios, names: Sequence[str], start: Parameters) -> Parameters:
    from scipy.optimize import least_squares

    def parameters_of(values: Iterable[float]) -> Parameters:
        return dataclasses.replace(start, **dict(zip(names, values, strict=True)))

    def residuals(logs: np.ndarray) -> np.ndarray:
        found = np.maximum(list(ratios(parameters_of(np.exp(logs).tolist()))), 1e-3)
        return np.concatenate([np.log(found), _PRIOR_WEIGHT * (logs - published)])

    published, first = _logs(Parameters(), names), _logs(start, names)
    # The tables mix runs of different days, so outliers get little weight.
    found = least_squares(
        residuals, first, bounds=(first - _REACH, first + _REACH), loss="soft_l1", f_scale=0.1
    )
    return parameters_of(float(f"{value:.3g}") for value in np.exp(found.x))
