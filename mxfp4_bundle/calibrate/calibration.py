"""Fits the model to measured times, and scores it on them."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from mxfp4_bundle.base import progress
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.calibrate.samples import Sample, in_parallel
from mxfp4_bundle.timing.parameters import FITTED_TO_KERNELS, FITTED_TO_SUBMISSIONS, Parameters

SMALL_M = 256
_MOST_OF_A_SIZE = 100  # the fit takes about this many of AMD's small rows, and as many large ones
_PRIOR_WEIGHT = 0.3  # pulls a parameter that the data leaves free back to its published value
_STEP = 0.05  # of a logarithm: wide, because a replay is not smooth at a fine one

Ratios = Callable[[Parameters], Iterable[float]]


def summarize(ratios: Iterable[float]) -> dict[str, Any]:
    """Of estimates over measured times."""
    errors = [abs(ratio - 1) for ratio in ratios]
    median, p90 = np.percentile(errors, [50, 90]).tolist() if errors else (None, None)
    return {"rows": len(errors), "median_error": median, "p90_error": p90}


def held_out(weights: Iterable[tuple[int, int]]) -> set[tuple[int, int]]:
    """Every other (K, N), taken in turn by size."""
    return set(sorted(set(weights))[1::2])


def thinned(rows: Sequence[Any]) -> list[Any]:
    sizes = [r for r in rows if r.m <= SMALL_M], [r for r in rows if r.m > SMALL_M]
    return [row for each in sizes for row in each[:: max(1, len(each) // _MOST_OF_A_SIZE)]]


def fit(samples: list[Sample], start: Parameters) -> Parameters:
    """The timers that no sample was taken with keep their values in `start`."""
    names: tuple[str, ...] = FITTED_TO_KERNELS
    if any(sample.timer != "kernel" for sample in samples):
        names += FITTED_TO_SUBMISSIONS
    if len(samples) < 2 * len(names):
        raise InputError(
            f"{len(samples)} rows are too few to fit {len(names)} parameters; try --score"
        )
    spans: dict[Parameters, list[list[float]]] = {}

    def ratios(parameters: Parameters) -> Iterable[float]:
        key = dataclasses.replace(
            parameters, **dict.fromkeys((*FITTED_TO_SUBMISSIONS, "amd_floor_us"), 1)
        )
        if key not in spans:  # a timer's own parameters need no new replay
            progress.tell(f"fitting: {len(spans)} replays of {len(samples)} rows")
            spans[key] = list(in_parallel(lambda sample: sample.spans_us(parameters), samples))
        return (each.ratio(parameters, s) for each, s in zip(samples, spans[key], strict=True))

    return _least_squares(ratios, names, start)


def by_other_authors(samples: list[Sample], parameters: Parameters) -> list[float]:
    """Each submission's ratio, with the leaderboard's timers fitted again without its author."""
    spans = {sample: sample.spans_us(parameters) for sample in samples}
    ratios = []
    for author in dict.fromkeys(sample.group for sample in samples):
        others = [sample for sample in samples if sample.group != author]
        blind = _least_squares(
            lambda p, others=others: (each.ratio(p, spans[each]) for each in others),  # type: ignore[misc]
            FITTED_TO_SUBMISSIONS,
            parameters,
        )
        ratios += [each.ratio(blind, spans[each]) for each in samples if each.group == author]
    return ratios


def _least_squares(ratios: Ratios, names: Sequence[str], start: Parameters) -> Parameters:
    from scipy.optimize import least_squares

    published = np.array([getattr(Parameters, name) for name in names])

    def parameters_at(logs: np.ndarray) -> Parameters:
        values = (float(f"{value:.3g}") for value in published * np.exp(logs))
        return dataclasses.replace(start, **dict(zip(names, values, strict=True)))

    def residuals(logs: np.ndarray) -> np.ndarray:
        return np.concatenate([np.log(list(ratios(parameters_at(logs)))), _PRIOR_WEIGHT * logs])

    def slopes(logs: np.ndarray) -> np.ndarray:
        base = residuals(logs)
        return np.stack(
            [(residuals(logs + _STEP * axis) - base) / _STEP for axis in np.eye(len(logs))], 1
        )

    # The tables mix runs of different days, so outliers get little weight.
    found = least_squares(
        residuals, np.zeros(len(names)), slopes, loss="soft_l1", f_scale=0.1, max_nfev=8, ftol=3e-3
    )
    return parameters_at(found.x)
