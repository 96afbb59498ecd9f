"""The batches at which an engine's own kernel beats the library's, and so gets them back."""

import functools
import importlib.util
import math
from pathlib import Path
from typing import Any

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.numbers import next_power_of_two
from mxfp4_bundle.bundle.identity import spans_in
from mxfp4_bundle.bundle.variants import Catalog
from mxfp4_bundle.ops.registry import OPS

_CLEAR_LOSS = 1.1  # anything less is within the quick estimates' error


class Losses:
    """Our side is the variant's quick estimate, and the engine's is what AMD measured.

    Where either is unknown, the library keeps the batch.
    """

    def __init__(self, engine: str, library_text: str, aiter: Path | None) -> None:
        self._engine, self._aiter = engine, aiter
        self._kernels = spans_in(library_text)
        self._catalog = Catalog(None, "library")
        self.includes = functools.cache(self._includes)

    def _includes(self, op: str, batch: int, *layer: Any) -> bool:
        for span, kernel in self._kernels.items():
            if span.shape.layer == (op, *layer) and span.min_batch <= batch <= span.shape.batch:
                # AMD tunes and measures at powers of two, and aiter rounds a batch up to one.
                size = span.at(min(next_power_of_two(batch), span.shape.most_batch))
                try:
                    choice = self._catalog.choose(span.shape, kernel.variant, kernel.params)
                    contest = OPS[op].contest(size, self._aiter)
                except InputError:  # a variant of the project's own, or a table in another form
                    return False
                return any(
                    _CLEAR_LOSS * (rival.measured_us + contest.quantizer_us)
                    < choice.estimated_us(size.batch)
                    < math.inf
                    for rival in contest.rivals
                    if rival.engine == self._engine and rival.measured_us
                )
        return False


def installed_aiter() -> Path | None:
    """The folder that holds the package, which is not imported."""
    spec = importlib.util.find_spec("aiter")
    return Path(spec.origin).parents[1] if spec and spec.origin else None
