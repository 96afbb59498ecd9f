import os
import shlex
from pathlib import Path

import click

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import DATA_DIR, create_all, read_text
from mxfp4_bundle.emitted.tensors import MAX_DIMENSION
from mxfp4_bundle.ops.registry import GEMM, OPS
from mxfp4_bundle.serving.checkpoint import Checkpoint
from mxfp4_bundle.serving.layers import model_of
from mxfp4_bundle.serving.project import MAX_BATCH, shapes_yaml
from mxfp4_bundle.serving.schemes import ENGINES

_STARTER = DATA_DIR / "templates" / "starter"
_FILES = ("shapes.yaml", "templates/variants/my_kernel.j2", "kernels/my_kernel.hip")


@click.command()
@click.argument(
    "folder", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path), default=Path()
)
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    metavar="CONFIG.json",
    help="Start a library for this model's linear layers. A checkpoint's folder will do.",
)
@click.option(
    "--board",
    type=click.Choice([op.board for op in OPS.values()], case_sensitive=False),
    help="Start with this leaderboard's shapes, tuned.",
)
@click.option(
    "--tp", type=click.IntRange(1, 4096), help="GPUs that share each layer.  [default: 1]"
)
@click.option(
    "--max-batch",
    type=click.IntRange(1, MAX_DIMENSION),
    help=f"The most tokens in one step.  [default: {MAX_BATCH}]",
)
def init(
    folder: Path, model: Path | None, board: str | None, tp: int | None, max_batch: int | None
) -> None:
    """Start a project in DIR, with a small kernel of your own, a leaderboard or a model."""
    if model and board:
        raise click.UsageError("give either --model or --board")
    if model:
        files, notes = _for_model(model, tp or 1, max_batch or MAX_BATCH)
    elif tp or max_batch:
        raise click.UsageError("--tp and --max-batch need --model")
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


def _for_model(path: Path, tp: int, max_batch: int) -> tuple[dict[str, str], list[str]]:
    checkpoint = Checkpoint.read(path)
    model = model_of(checkpoint, tp)
    notes = [
        *(
            f"  {each.name}: {each.n}x{each.k}, in {count} blocks"
            + "".join(f", but not in {name}" for name in ENGINES if name not in model.engines[each])
            for each, count in model.layers.items()
        ),
        *(f"left out: {each}" for each in model.left_out),
    ]
    if not checkpoint.quantization:
        notes.append(
            "note: the config has no quantization_config, so every layer was taken as MXFP4"
        )
    return {"shapes.yaml": shapes_yaml(checkpoint, model, tp, max_batch)}, notes
