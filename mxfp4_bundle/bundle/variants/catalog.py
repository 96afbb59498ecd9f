"""The variants that a project can use, and the choice among them."""

import re
from collections.abc import Mapping
from pathlib import Path

from mxfp4_bundle.base.document import unknown
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import Project
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.bundle.variants.front_matter import read_variant
from mxfp4_bundle.bundle.variants.templating import Templates
from mxfp4_bundle.bundle.variants.variant import Choice, Rejection, Value, Variant
from mxfp4_bundle.ops.op import OpSize
from mxfp4_bundle.ops.registry import OPS

_CUTS = tuple(2**power for power in range(20))  # the batch sizes after which a range may be cut


class Catalog:
    """A project's own variants and the packaged ones. Each is read when it is first needed."""

    def __init__(self, project_dir: Path | None = None, target: str = "leaderboard") -> None:
        self._is_library = target == "library"
        self.project = Project(project_dir)
        self.templates = Templates(self.project)
        paths = {
            path.stem: path
            for root in reversed(self.project.roots)
            for path in (root / "templates" / "variants").glob("*.j2")
            if not path.name.startswith((".", "_"))  # editors' files and shared macros
        }
        self._paths = dict(sorted(paths.items()))
        self._loaded: dict[str, Variant] = {}

    @property
    def variants(self) -> dict[str, Variant]:
        return {name: self.variant(name) for name in self._paths}

    def variant(self, name: str) -> Variant:
        if name not in self._paths:
            alike = [known for known in self._paths if known.lower() == name.lower()]
            if not alike:
                raise InputError(unknown("variant", name, self._paths))
            name = alike[0]
        if name not in self._loaded:
            path = self._paths[name]
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
                raise InputError(f"{path}: name a variant with letters, digits, `_` and `-` only")
            self._loaded[name] = read_variant(path, self.project, self.templates, self._is_library)
        return self._loaded[name]

    def choose(
        self,
        shape: OpSize,
        name: str | None = None,
        params: Mapping[str, Value] | None = None,
        min_batch: int | None = None,
    ) -> Choice:
        """The named variant, or else the most preferred one that fits, or else the fallback.

        Among equals, the quick estimate decides.
        """
        if name is None:
            if params:
                raise InputError("params belong to one variant, so name it with `variant:`")
            # One that is never preferred is not worth the search for its parameters.
            rivals = (
                variant
                for variant in self.variants.values()
                if variant.preference and variant.op.name == shape.op
            )
            fits = (variant.fit(shape, min_batch=min_batch) for variant in rivals)
            choices = [fit for fit in fits if isinstance(fit, Choice) and fit.preference > 0]
            if choices:
                return max(choices, key=lambda c: (c.preference, -c.estimated_us(shape.batch)))
        variant = self.variant(OPS[shape.op].fallbacks["generic"][0] if name is None else name)
        fit = variant.fit(shape, params, min_batch)
        if isinstance(fit, Rejection):
            served = Span(shape, min_batch or shape.batch)
            raise InputError(f"{variant.name} does not fit {served}: {fit.reason}")
        return fit

    def cover(self, span: Span) -> list[Choice]:
        """The tool's choices for a range of batches, which it cuts wherever another kernel pays."""
        tops = [
            *(
                m
                for m in _CUTS
                if max(span.min_batch, OPS[span.shape.op].first_cut) <= m < span.shape.batch
            ),
            span.shape.batch,
        ]
        pieces: list[Choice] = []  # from the largest M down
        for min_batch, top in reversed(
            list(zip([span.min_batch, *(m + 1 for m in tops)], tops, strict=False))
        ):
            own = self.choose(span.at(top), min_batch=min_batch)
            if pieces and _serves_as_well(last := pieces[-1], own):
                wider = last.variant.fit(last.shape, last.params, min_batch)
                if isinstance(wider, Choice):
                    pieces[-1] = wider
                    continue
            pieces.append(own)
        return pieces[::-1]


def _serves_as_well(wider: Choice, own: Choice) -> bool:
    if wider.variant != own.variant:
        return False
    slower, best = (each.estimated_us(own.shape.batch) for each in (wider, own))
    return wider.params == own.params or slower < own.variant.op.worth_a_kernel * best
