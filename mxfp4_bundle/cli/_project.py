"""What the working folder's project implies for a file: its shapes, and whether it is stale."""

from pathlib import Path

import click

from mxfp4_bundle.base.errors import BundleError
from mxfp4_bundle.base.files import MAX_SOURCE_BYTES, read_bytes, read_text
from mxfp4_bundle.bundle import KernelIdentity, render, shapes_in, spans_in
from mxfp4_bundle.bundle.config import Config, load_config
from mxfp4_bundle.bundle.config.reading import MAX_CONFIG_BYTES, read_fields
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.ops.op import Op, OpSize

DEFAULT_OUTPUTS = {"leaderboard": Path("dist/submission.py"), "library": Path("dist/mxfp4_mm.py")}


def warn(message: str) -> None:
    click.echo(f"warning: {message}", err=True)


def checked_shapes(file: Path, op: Op) -> list[OpSize]:
    """Those that must be right: the project's, and the leaderboard's if the project serves them."""
    if own := _library_shapes(file):
        return own
    if not (config := _project(op)):
        return list(op.seeds)
    listed = [end for entry in config.entries for end in entry.choice.span.ends]
    if config.fallback != "error":
        return [*listed, *op.seeds]
    if not shapes_in(_text(file)) and op.seeds.keys() - listed:
        warn(
            "only the shapes in ./shapes.yaml are checked; "
            "for the leaderboard's ten, run this in another folder"
        )
    return listed


def scored_shapes(file: Path, op: Op) -> list[OpSize]:
    """Those whose time matters: the project's, without the leaderboard's tests."""
    if own := _library_shapes(file):
        return own
    if not (config := _project(op)):
        return list(op.benchmark_seeds)
    listed = [entry.shape for entry in config.entries]
    return [shape for shape in listed if shape not in op.test_seeds] or listed


def projects_setting(key: str) -> str:
    """A broken shapes.yaml is reported where it matters."""
    try:
        path = Path("shapes.yaml")
        return read_fields(read_text(path, MAX_CONFIG_BYTES), path)[key].scalar
    except (BundleError, KeyError):
        return ""


def staleness(file: Path) -> str | None:
    """In words, if the file is `build`'s default output and the project has moved on since."""
    targets = [name for name, path in DEFAULT_OUTPUTS.items() if path.resolve() == file.resolve()]
    if not (targets and Path("shapes.yaml").exists() and shapes_in(text := _text(file))):
        return None
    try:
        if render(load_config(), targets[0]) == text.replace("\r\n", "\n"):
            return None
    except BundleError:
        pass  # `build` says what is wrong
    flag = "" if targets[0] == "leaderboard" else f" --target {targets[0]}"
    return f"{file} is not what the project builds now; run `mxfp4-bundle build{flag}`"


def warn_if_stale(file: Path) -> None:
    if message := staleness(file):
        warn(message)


def declared_spans(file: Path) -> dict[Span, KernelIdentity]:
    return spans_in(_text(file))


def is_library(file: Path) -> bool:
    return bool(_library_shapes(file))


def _library_shapes(file: Path) -> list[OpSize]:
    """The leaderboard's shapes do not concern a library."""
    text = _text(file)
    return [] if "def custom_kernel" in text else shapes_in(text)


def _text(file: Path) -> str:
    return read_bytes(file, MAX_SOURCE_BYTES).decode(errors="replace")


def _project(op: Op) -> Config | None:
    config = load_config() if Path("shapes.yaml").exists() else None
    return config if config and config.entries and config.ops == [op] else None
