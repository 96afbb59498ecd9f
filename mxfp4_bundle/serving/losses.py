"""The batches at which an engine's own kernel beats the library's, and so gets them back."""

import functools
import importlib.util
import math
from pathlib import Path
from typing import Any

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.numbers import next_power_of_two
from mxfp4_bundle.bundle.identity import spans_in
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.bundle.variants import Catalog
from mxfp4_bundle.ops.registry import OPS

_CLEAR_LOSS = 1.1  # anything less is within the quick estimates' error


class Losses:
    """Compares each variant's quick estimate with what AMD measured of the engine's kernel.

    Where either is unknown, the library keeps the batch.
    """

    def __init__(self, engine: str, library_text: str, aiter: Path | None) -> None:
        self._engine, self._aiter = engine, aiter
        self._kernels = spans_in(library_text)
        self._spans: dict[tuple[Any, ...], list[Span]] = {}  # by layer
        for span in self._kernels:
            self._spans.setdefault(span.shape.layer, []).append(span)
        self._catalog = Catalog(None, "library")
        self._is_loss = functools.cache(self._compare)

    def includes(self, op: str, batch: int, *layer: Any) -> bool:
        for span in self._spans.get((op, *layer), ()):
            if span.min_batch <= batch <= span.shape.batch:
                # AMD tunes and measures at powers of two, and aiter rounds a batch up to one.
                return self._is_loss(span, next_power_of_two(batch))
        return False

    def _compare(self, span: Span, batch: int) -> bool:
        kernel, size = self._kernels[span], span.at(min(batch, span.shape.most_batch))
        try:
            choice = self._catalog.choose(span.shape, kernel.variant, kernel.params)
            contest = OPS[size.op].contest(size, self._aiter)
        except InputError:  # a variant of the project's own, or a table in another form
            return False
        return any(
            _CLEAR_LOSS * (rival.measured_us + contest.quantizer_us)
            < choice.estimated_us(size.batch)
            < math.inf
            for rival in contest.rivals
            if rival.engine == self._engine and rival.measured_us
        )


def installed_aiter() -> Path | None:
    """The folder that holds the package, which is not imported."""
    spec = importlib.util.find_spec("aiter")
    return Path(spec.origin).parents[1] if spec and spec.origin else None
