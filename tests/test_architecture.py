"""Imports point one way."""

import ast
import re
from pathlib import Path

import pytest

import mxfp4_bundle
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.fake_rocm import private
from mxfp4_bundle.ops.registry import OPS

PACKAGE = Path(mxfp4_bundle.__file__).parent
LAYERS = [
    {"base", "emitted"},
    {"codeobject", "isolation"},
    {"mxfp4", "problems", "toolchain"},
    {"ops"},
    {"emulator", "leaderboard", "bundle"},
    {"fake_rocm", "timing"},
    {"backends"},
    {"doctor", "profile", "program", "verify"},
    {"bench", "calibrate", "serving", "tune"},
    {"options"},
    {"report"},
    {"cli", "pytest_plugin", "__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from (
                    (part, f"{node.module}.{alias.name}".split(".")) for alias in node.names
                )
            elif isinstance(node, ast.Import):
                yield from ((part, alias.name.split(".")) for alias in node.names)


def test_no_layer_imports_a_higher_one():
    upward = {
        (part, name[1])
        for part, name in imports()
        if name[0] == "mxfp4_bundle" and len(name) > 1 and LEVEL[name[1]] > LEVEL[part]
    }
    assert upward == set()


def test_only_the_registry_imports_an_op():
    importers = {
        (str(path.relative_to(PACKAGE)), name)
        for name in OPS
        for path in PACKAGE.rglob("*.py")
        if f"mxfp4_bundle.ops.{name}" in path.read_text()
        and PACKAGE / "ops" / name not in path.parents
    }
    assert importers == {("ops/registry.py", name) for name in OPS}


def test_the_emulator_knows_nothing_of_gemm_or_torch():
    used = {word for part, name in imports() if part == "emulator" for word in name[:2]}
    assert "numpy" in used
    assert used.isdisjoint({"torch", "mxfp4", "problems", "ops", "bundle", "click"})


def test_private_names_of_torch_and_triton_stand_in_one_module():
    found = set()
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "fake_rocm/private.py"}:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute | ast.Import | ast.ImportFrom):
                text = ast.unparse(node).replace(" import ", ".")
                found |= set(
                    re.findall(r"^(?:from |import )?((?:torch|triton)[\w.]*\._[a-zA-Z]\w*)", text)
                )
    assert found == set()


def test_a_private_name_that_is_gone_is_unjudged_by_name(monkeypatch):
    monkeypatch.delattr("torch._C._storage_Use_Count")
    with pytest.raises(UnjudgedError, match="_storage_Use_Count"):
        private.probe()
