"""One shape's candidates, and the order in which to try them."""

import heapq
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable

from mxfp4_bundle.bundle.variants import Choice, Rejection, Value, Variant
from mxfp4_bundle.profile.choices import Estimate

# A point is expected to be this much slower than the neighbour that led to it.
_STEP_PENALTY = 1.1
_ANALYTIC_STARTS = 8
_PATIENCE = 40  # trials with no gain, after which a search has converged
_GAIN = 1.005
_UNKNOWN_SPAN_US = 1e6  # for the neighbours of a start that has no estimate

Point = tuple[Variant, tuple[tuple[str, Value], ...]]


class Space:
    """Starts at the current choice and each variant's best guesses, and works outward.

    Neighbours differ in one parameter, and illegal points are stepped over. It has converged when
    no point is left, or when many trials in a row have brought no gain.
    """

    def __init__(
        self, current: Choice, variants: Iterable[Variant], target: str = "leaderboard"
    ) -> None:
        self.current, self.target = current, target
        self.estimates: dict[Choice, Estimate] = {}
        self.dropped: Counter[tuple[str, str]] = Counter()  # by variant and reason
        self._variants = sorted(
            (each for each in variants if each.op is current.variant.op),
            key=lambda variant: variant.kind != "hip",
        )
        self._queue: list[tuple[float, int, Point]] = []  # the most promising first
        self._order = itertools.count()
        self._promised: dict[Point, float] = {}
        self._wordings: dict[str, str] = {}
        self._offer((current.variant, tuple(current.params.items())), 0)
        self._best_us, self._trials_since_best, self._in_progress = math.inf, 0, 0
        for variant in self._variants:
            ranked = variant.by_estimate(current.shape, current.min_batch, {})
            starts: list[Choice | Rejection] = list(itertools.islice(ranked, _ANALYTIC_STARTS))
            for start in starts or [variant.fit(current.shape, min_batch=current.min_batch)]:
                self._offer((variant, tuple(start.params.items())), 0)

    @property
    def has_converged(self) -> bool:
        return self._trials_since_best >= _PATIENCE or not (self._queue or self._in_progress)

    @property
    def size(self) -> int:
        """Points in the search lists, legal or not."""
        return sum(math.prod(len(p.search) or 1 for p in v.params.values()) for v in self._variants)

    def take(self) -> Choice | None:
        """The next legal candidate; None if there is none until more estimates are recorded."""
        while self._queue and not self.has_converged:
            promise, _, point = heapq.heappop(self._queue)
            if promise != self._promised[point]:
                continue  # it was offered again, with a better promise
            self._promised[point] = -1
            variant, params = point
            fit = variant.fit(self.current.shape, dict(params), self.current.min_batch)
            if not isinstance(fit, Rejection):
                self._in_progress += 1
                return fit
            self.drop(variant, fit.reason)
            self._offer_neighbours(point, promise or _UNKNOWN_SPAN_US)
        return None

    def record(self, choice: Choice, estimate: Estimate) -> None:
        # The same figures again mean a parameter that does nothing here, and so no new ground.
        is_repeat = estimate in self.estimates.values()
        self.estimates[choice] = estimate
        if estimate.us is None:
            self.drop(choice.variant, estimate.problem)
        span = estimate.busy_us or estimate.us or _UNKNOWN_SPAN_US
        self._trials_since_best = 0 if span * _GAIN < self._best_us else self._trials_since_best + 1
        self._best_us, self._in_progress = min(self._best_us, span), self._in_progress - 1
        self._offer_neighbours(
            (choice.variant, tuple(choice.params.items())), span * (2 if is_repeat else 1)
        )

    def drop(self, variant: Variant, reason: str) -> None:
        """Reasons that differ only in their numbers or hashes count as the first of them."""
        reason = self._wordings.setdefault(re.sub(r"\w*\d\w*", "", reason), reason)
        self.dropped[variant.name, reason] += 1

    def _offer_neighbours(self, point: Point, span: float) -> None:
        variant, params = point
        for at, (name, value) in enumerate(params if variant in self._variants else ()):
            for other in variant.params[name].nearest(value):
                changed = (*params[:at], (name, other), *params[at + 1 :])
                self._offer((variant, changed), span * _STEP_PENALTY)

    def _offer(self, point: Point, promise: float) -> None:
        if promise < self._promised.get(point, math.inf):
            self._promised[point] = promise
            heapq.heappush(self._queue, (promise, next(self._order), point))
