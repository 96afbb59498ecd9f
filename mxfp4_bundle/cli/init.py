import os
import shlex
from pathlib import Path
from typing import Any

import click

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import DATA_DIR, create_all, read_text
from mxfp4_bundle.emitted.tensors import MAX_DIMENSION
from mxfp4_bundle.ops.registry import GEMM, OPS
from mxfp4_bundle.serving.checkpoint import Checkpoint
from mxfp4_bundle.serving.families import FAMILIES, family_of
from mxfp4_bundle.serving.layers import Parallelism, model_of
from mxfp4_bundle.serving.project import MAX_BATCH, shapes_yaml, summary
from mxfp4_bundle.serving.schemes import ENGINES

_STARTER = DATA_DIR / "templates" / "starter"
_FILES = ("shapes.yaml", "templates/variants/my_kernel.j2", "kernels/my_kernel.hip")
_WAYS = click.IntRange(1, 4096)


@click.command()
@click.argument(
    "folder", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path), default=Path()
)
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    metavar="CONFIG.json",
    help="Start a library for this model's MXFP4 layers. A checkpoint's folder will do.",
)
@click.option(
    "--board",
    type=click.Choice([op.board for op in OPS.values()], case_sensitive=False),
    help="Start with this leaderboard's shapes, tuned.",
)
@click.option("--tp", type=_WAYS, help="GPUs that share each layer.  [default: 1]")
@click.option(
    "--dp", type=_WAYS, help="Groups of TP GPUs, which share only the experts.  [default: 1]"
)
@click.option("--ep", type=_WAYS, help="Sets of whole experts that the GPUs hold.  [default: 1]")
@click.option(
    "--engine",
    type=click.Choice(ENGINES, case_sensitive=False),
    help="List only this engine's sizes.  [default: both]",
)
@click.option(
    "--family",
    type=click.Choice(list(FAMILIES), case_sensitive=False),
    metavar="NAME",
    help=f"Read the model as one of these, whatever it calls itself: {', '.join(FAMILIES)}.",
)
@click.option(
    "--max-batch",
    type=click.IntRange(1, MAX_DIMENSION),
    help=f"The most tokens in one step.  [default: {MAX_BATCH}]",
)
def init(folder: Path, model: Path | None, board: str | None, **of_model: Any) -> None:
    """Start a project in DIR, with a small kernel of your own, a leaderboard or a model."""
    if model and board:
        raise click.UsageError("give either --model or --board")
    given = {name: value for name, value in of_model.items() if value}
    if model:
        files, notes = _for_model(model, **given)
    elif given:
        raise click.UsageError(f"--{next(iter(given)).replace('_', '-')} needs --model")
    elif board:
        tuned = DATA_DIR / "shapes.yaml" if board == GEMM.board else _STARTER / f"{board}.yaml"
        files, notes = {"shapes.yaml": read_text(tuned)}, []
    else:
        files, notes = {name: read_text(_STARTER / Path(name).name) for name in _FILES}, []
    if existing := [str(folder / name) for name in files if os.path.lexists(folder / name)]:
        raise InputError(f"nothing was written, as it would replace {', '.join(existing)}")
    create_all({folder / name: text for name, text in files.items()})
    for name in files:
        click.echo(f"wrote {folder / name}")
    for note in notes:
        click.echo(note)
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    click.echo(f"next: {enter}mxfp4-bundle build" + " && mxfp4-bundle verify" * (not model))


def _for_model(
    path: Path,
    tp: int = 1,
    dp: int = 1,
    ep: int = 1,
    engine: str | None = None,
    family: str | None = None,
    max_batch: int = MAX_BATCH,
) -> tuple[dict[str, str], list[str]]:
    checkpoint, ways = Checkpoint.read(path), Parallelism(tp, dp, ep)
    kind = FAMILIES[family] if family else family_of(checkpoint)
    model = model_of(checkpoint, kind, ways, [engine] if engine else ENGINES)
    files, notes = {"shapes.yaml": shapes_yaml(checkpoint, model, ways, max_batch)}, summary(model)
    if not engine and len(model.served) < len(ENGINES):
        notes.append(f"note: these are SGLang's sizes, as vLLM's EP is 1 or all {ways.gpus} GPUs")
    if not checkpoint.quantization:
        notes.append(
            "note: the config has no quantization_config, so every layer was taken as MXFP4"
        )
    return files, notes
