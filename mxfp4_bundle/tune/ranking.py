"""Orders a shape's candidates. Measured ones come first, and are never compared with estimates."""

import contextlib
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.bundle import kernel_id
from mxfp4_bundle.bundle.variants import Choice, Variant
from mxfp4_bundle.leaderboard.records import Measurement
from mxfp4_bundle.tune.space import Space

_TIE_US = 0.02  # estimates this close are equal, and less time on the GPU decides


@dataclass(frozen=True)
class Ranked:
    choice: Choice
    us: float
    basis: Literal["measured", "estimated"]
    instructions: int = 0  # emulated; 0 if not known


def rank(
    space: Space, variants: dict[str, Variant], measurements: Iterable[Measurement]
) -> list[Ranked]:
    measured = _measured(space, variants, measurements)
    estimated = [
        Ranked(choice, estimate.us, "estimated", estimate.instructions)
        for choice, estimate in space.estimates.items()
        if estimate.us is not None and choice not in measured
    ]
    best = min((entry.us for entry in estimated), default=0)

    def order(entry: Ranked) -> tuple[float, float, int, bool]:
        busy = round(space.estimates[entry.choice].busy_us / _TIE_US)
        return (
            max(entry.us, best + _TIE_US),
            busy,
            entry.instructions,
            entry.choice != space.current,
        )

    estimated.sort(key=order)
    ranking = [
        Ranked(c, measured[c], "measured") for c in sorted(measured, key=measured.__getitem__)
    ]
    # The same figures again mean the same kernel, which is not worth measuring twice.
    seen = {space.estimates.get(choice) for choice in measured}
    for entry in estimated:
        if (figures := space.estimates[entry.choice]) not in seen:
            seen.add(figures)
            ranking.append(entry)
    return ranking


def outdated(
    space: Space, variants: dict[str, Variant], measurements: Iterable[Measurement]
) -> list[str]:
    """The variants with a time that no longer counts."""
    return sorted({name for name, choice, _ in _times(space, variants, measurements) if not choice})


def _measured(
    space: Space, variants: dict[str, Variant], measurements: Iterable[Measurement]
) -> dict[Choice, float]:
    times = defaultdict(list)
    for _, choice, us in _times(space, variants, measurements):
        if choice:
            times[choice].append(us)
    return {choice: statistics.median(values) for choice, values in times.items()}


def _times(
    space: Space, variants: dict[str, Variant], measurements: Iterable[Measurement]
) -> Iterator[tuple[str, Choice | None, float]]:
    """Each gfx950 time, with its choice if today's sources still render to the same code."""
    shape = space.current.shape
    for each in measurements:
        kernel = each.kernel
        if (
            each.shape != shape
            or not each.is_gfx950
            or not kernel
            or kernel.variant not in variants
        ):
            continue
        choice = None
        with contextlib.suppress(InputError):  # its parameters have changed since
            fit = variants[kernel.variant].fit(shape, kernel.params, space.current.min_batch)
            choice = (
                fit
                if isinstance(fit, Choice) and kernel_id(fit, space.target) == kernel.id
                else None
            )
        yield kernel.variant, choice, each.mean_us
