"""A project of small host-only variants, with the packaged variants and kernels out of sight."""

import shutil
from pathlib import Path

import pytest

from mxfp4_bundle.base import files


@pytest.fixture
def project(tmp_path, monkeypatch):
    data, folder = tmp_path / "data", tmp_path / "project"
    only_frame = shutil.ignore_patterns("variants")
    shutil.copytree(files.DATA_DIR / "templates", data / "templates", ignore=only_frame)
    header = "kernels/blocks/problem.hpp"
    write(data / header, (files.DATA_DIR / header).read_text())
    shutil.copytree(Path(__file__).parent / "sample", folder)
    monkeypatch.setattr(files, "DATA_DIR", data)
    monkeypatch.chdir(folder)
    write("shapes.yaml", "shapes: [4x64x896]\n")
    return folder


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_variant(front_matter="", body="note(problem, 5);\n", name="mine"):
    """The front matter starts on line 4."""
    head = "{#---\nsummary: Mine.\nsources: [blocks/note.hpp]\n"
    write(f"templates/variants/{name}.j2", head + front_matter + "---#}\n" + body)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    write(path, text.replace(old, new))
