import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mxfp4_bundle.base import progress
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import write_atomically
from mxfp4_bundle.bundle import render
from mxfp4_bundle.bundle.config import Config, check_writable, load_config, write_choices
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.cli._options import Positive, json_option, print_json, shapes_file_option
from mxfp4_bundle.cli._running import settings_options, shapes_option
from mxfp4_bundle.options.accepting import accept_options

if TYPE_CHECKING:
    from mxfp4_bundle.backends.settings import Settings
    from mxfp4_bundle.tune import Outcome


@click.command()
@shapes_option
@shapes_file_option
@click.option(
    "--variant",
    "variants",
    multiple=True,
    help="Search only this variant, against a listed shape's own. Repeat it for several.  "
    "[default: the HIP ones, and any other kind that the project already uses]",
)
@click.option(
    "--budget",
    type=Positive(1e7),
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="For all shapes together. A later run resumes the search.",
)
@click.option("--write", is_flag=True, help="Put the winners in shapes.yaml.")
@click.option(
    "--export",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write three bundles of the best unmeasured candidates here, to time on a GPU.",
)
@click.option(
    "--reasons", is_flag=True, help="List every reason for which candidates were dropped."
)
@accept_options
@settings_options
@json_option
def tune(
    shapes: tuple[Span, ...],
    shapes_file: Path | None,
    variants: tuple[str, ...],
    budget: float,
    write: bool,
    export: Path | None,
    reasons: bool,
    settings: "Settings",
    as_json: bool,
) -> None:
    """Search variants and parameters for the shapes in shapes.yaml."""
    from mxfp4_bundle.profile.choices import timer_of
    from mxfp4_bundle.report.console import console, showing_progress
    from mxfp4_bundle.report.tuning import outcomes_json, print_outcomes
    from mxfp4_bundle.tune import tune as run
    from mxfp4_bundle.tune.run import current_choices

    config = load_config(shapes_file)
    if write and not (shapes_file or Path("shapes.yaml").exists()):
        raise InputError("there is no ./shapes.yaml to write to; `mxfp4-bundle init` starts one")
    if not (cases := list(shapes) or [entry.choice.span for entry in config.entries]):
        raise InputError(f"{config.path} lists no shapes; name one with --shape")
    if write and config.path:
        check_writable(config.path, {c.span: c for c in current_choices(config, cases, variants)})
    errors, start = console(stderr=True), time.monotonic()

    def on_progress(text: str) -> None:
        progress.tell(f"{text} ({time.monotonic() - start:.0f} of {budget:g} s)")

    with showing_progress("tuning"):
        outcomes = run(config, cases, budget, variants, settings, on_progress)
    if as_json:
        print_json(outcomes_json(outcomes) | {"timer": timer_of(config)})
    else:
        print_outcomes(console(), outcomes, timer_of(config), reasons)
    winners = {o.current.span: o.winner.choice for o in outcomes if o.winner}
    if write and winners and config.path:
        write_choices(config.path, lambda listed: winners)
        errors.print(f"updated {config.path}; `mxfp4-bundle build` makes the bundle")
    if export:
        errors.print(f"wrote {', '.join(_export(config, outcomes, export)) or 'no bundle'}")
    if unsettled := [outcome for outcome in outcomes if not outcome.winner]:
        raise SystemExit(1 if any(outcome.tried for outcome in unsettled) else 3)


def _export(config: Config, outcomes: list["Outcome"], folder: Path) -> list[str]:
    """Each bundle also serves the project's other shapes, so that it can be submitted."""
    from mxfp4_bundle.tune.measuring import best_unmeasured

    written = []
    for number, candidates in enumerate(best_unmeasured([o.ranking for o in outcomes]), 1):
        choices = {c.shape: c for c in [*(entry.choice for entry in config.entries), *candidates]}
        path = folder / f"candidate-{number}.py"
        write_atomically(
            path, render(config.with_only(choices.values(), config.fallback), config.target)
        )
        written.append(str(path))
    return written
