"""The steps of `tune`, within its budget."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from mxfp4_bundle.backends.probe import find_gpu
from mxfp4_bundle.backends.settings import Settings, prepare_emulator
from mxfp4_bundle.base.scratch import scratch_folder
from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import Config
from mxfp4_bundle.bundle.span import Span, outside
from mxfp4_bundle.bundle.variants import Catalog, Choice
from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.ops.op import OpSize
from mxfp4_bundle.profile.choices import Estimate
from mxfp4_bundle.tune.measuring import measure_best
from mxfp4_bundle.tune.ranking import Ranked, outdated, rank
from mxfp4_bundle.tune.search import search
from mxfp4_bundle.tune.space import Space
from mxfp4_bundle.verify import verify

_VERIFY_ROUNDS = 4  # winners tried for a shape, before it keeps its current choice
_MEASURING_SECONDS = 60
_FLOPS_PER_SECOND = 2e9  # roughly, when verifying


@dataclass
class Outcome:
    current: Choice
    current_estimate: Estimate | None
    points: int  # in the search spaces, legal or not
    tried: int
    dropped: Counter[tuple[str, str]]  # by variant and reason
    ranking: list[Ranked]
    has_converged: bool  # or else it ran out of time
    winner: Ranked | None = None  # the first of the ranking to pass under --strict
    notes: list[str] = field(default_factory=list)


def tune(
    config: Config,
    shapes: Sequence[OpSize | Span],
    budget: float,
    variant_names: Sequence[str] = (),
    settings: Settings | None = None,
    on_progress: Callable[[str], None] = lambda text: None,
) -> list[Outcome]:
    """Searches each shape's variants and parameters for the fastest.

    `budget` is in seconds. Part of it is set aside to measure and verify the best.
    """
    settings, catalog = settings or Settings(), config.catalog
    variants = {v.name: v for v in map(catalog.variant, variant_names)} or catalog.variants
    choices = current_choices(config, shapes, variant_names)
    prepare_emulator(settings)
    gpu, start = find_gpu(), time.monotonic()
    reserve = 8 + sum(1 + c.variant.op.work(c.shape).flops / _FLOPS_PER_SECOND for c in choices)
    seconds = max(budget - reserve - (_MEASURING_SECONDS if gpu else 0), budget / 2)

    # A variant of another kind needs another package where the file runs.
    kinds = {"hip", *(entry.choice.variant.kind for entry in config.entries)}
    searched = [variant for variant in variants.values() if variant_names or variant.kind in kinds]
    spaces = [Space(choice, searched, config.target) for choice in choices]

    def on_trial() -> None:
        on_progress(f"candidates estimated: {sum(len(space.estimates) for space in spaces)}")

    search(config, spaces, settings, start + seconds, on_trial)

    notes, measurements = [], records.load(records.DEFAULT_PATH)
    if gpu:
        on_progress(f"measuring the best candidates on {gpu}")
        rankings = [rank(space, variants, measurements) for space in spaces]
        notes.append(measure_best(gpu, config, rankings, settings))
        measurements = records.load(records.DEFAULT_PATH)
    outcomes = [
        Outcome(
            s.current,
            s.estimates.get(s.current),
            s.size,
            len(s.estimates),
            s.dropped,
            rank(s, variants, measurements),
            s.has_converged,
            notes=notes + _notes_on(s, outdated(s, variants, measurements)),
        )
        for s in spaces
    ]
    on_progress("verifying the winners")
    _verify_winners(config, outcomes, settings)
    return outcomes


def current_choices(
    config: Config, shapes: Sequence[OpSize | Span], variant_names: Sequence[str]
) -> list[Choice]:
    found: list[Choice] = []
    for span in map(Span.of, shapes):
        # Whatever is listed is tuned whole, and each unlisted part in the tool's own pieces.
        listed = [entry.choice for entry in config.entries if entry.choice.span.overlaps(span)]
        unlisted = outside(span, (choice.span for choice in [*found, *listed]))
        pieces = (piece for part in unlisted for piece in config.catalog.cover(part))
        found += [*listed, *(_among(config.catalog, piece, variant_names) for piece in pieces)]
    return list(dict.fromkeys(found))


def _among(catalog: Catalog, piece: Choice, names: Sequence[str]) -> Choice:
    shape, min_batch = piece.span
    fitting = (
        n for n in names if isinstance(catalog.variant(n).fit(shape, None, min_batch), Choice)
    )
    # If none of the named variants fits, the first says why.
    return catalog.choose(shape, next(chain(fitting, names)), None, min_batch) if names else piece


def _notes_on(space: Space, changed: list[str]) -> list[str]:
    notes = [f"times measured for {name} are ignored: its source has changed" for name in changed]
    if space.current not in space.estimates:
        notes.append("the budget was too short to estimate the current choice")
    return notes


def _verify_winners(config: Config, outcomes: list[Outcome], settings: Settings) -> None:
    for _ in range(_VERIFY_ROUNDS):
        if not (open_ := [o for o in outcomes if o.ranking and not o.winner]):
            return
        problems = dict(_problems(config, [o.ranking[0].choice for o in open_], settings))
        for outcome in open_:
            choice = outcome.ranking[0].choice
            if choice in problems:
                outcome.dropped[choice.variant.name, problems[choice]] += 1
                outcome.notes = [*outcome.notes, f"{choice} ranked first and {problems[choice]}"]
                del outcome.ranking[0]
            else:
                outcome.winner = outcome.ranking[0]


def _problems(
    config: Config, choices: list[Choice], settings: Settings
) -> Iterator[tuple[Choice, str]]:
    """Verifies the choices as one bundle, a range of M at several sizes."""
    owners = {shape: choice for choice in choices for shape in choice.span.samples}
    with scratch_folder() as folder:
        path = Path(folder, "winners.py")
        path.write_text(render_draft(config.with_only(choices), config.target), encoding="utf-8")
        report = verify(path, list(owners), strict=True, settings=settings)
    for choice, result in zip(owners.values(), report.cases, strict=True):
        if result.verdict != "pass":
            finding = next(f for f in result.findings if f.is_error or f.is_warning)
            place = f" at {finding.where}" if finding.where else ""
            yield choice, f"did not pass verify --strict: {finding.kind}{place}"
