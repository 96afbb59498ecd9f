"""`--aiter DIR`, with a checkout in miniature."""

from pathlib import Path
from types import ModuleType

import pytest

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.fake_rocm.aiter.native import adapt
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.verify import verify

FILE = Path(__file__).parent / "submissions/folder.py"
CHECKOUT = {
    "aiter/__init__.py": "raise ImportError('needs ROCm')",
    "aiter/jit/utils/chip_info.py": "raise ImportError('needs a GPU')",
    "aiter/ops/shuffle.py": "",
    "aiter/ops/triton/__init__.py": "",
    "aiter/ops/triton/own.py": (
        "import aiter.ops.shuffle\n"
        "from aiter.jit.utils.chip_info import get_gfx\n"
        "def answer():\n"
        "    return f'the real file ran on {get_gfx()}'\n"
    ),
    "aiter/ops/triton/patched.py": "VALUE = 'the old text'",
    "csrc/include/opus/answer.hpp": "#define ANSWER 42",
}


def first_findings(ways, checkout):
    report = verify(FILE, [Shape(m, 64, 64) for m in ways], settings=Settings(aiter=checkout))
    return {case.case.shape.m: case.findings[0] for case in report.cases}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkout")
    for name, text in CHECKOUT.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture(scope="module")
def findings(checkout):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        return first_findings(range(1, 10), checkout)


@pytest.mark.parametrize(
    ("m", "seen"),
    [
        (1, "the real file ran on gfx950"),
        (2, "the new text"),
        (3, "(['a.json', 'b.json'], '{}')"),
        (4, "0"),
    ],
    ids=["import", "patch", "runners-path", "header"],
)
def test_the_file_works_on_the_checkouts_code(findings, m, seen):
    assert findings[m].message == f"RuntimeError: {seen}"


@pytest.mark.parametrize(
    ("m", "reason"),
    [
        (5, "aiter.rms_norm has no stand-in"),
        (6, "changing aiter's aiter/mla.py has no stand-in"),
        (7, "aiter's aiter/configs has no stand-in"),
        (8, "only Python finds /home/runner/aiter here"),
        (9, "checkout is only read"),
    ],
)
def test_what_is_not_modelled_is_unjudged_even_if_caught(findings, m, reason):
    assert findings[m].kind == "unsupported" and reason in findings[m].message


def test_native_enums_are_read_from_the_checkouts_header(tmp_path):
    header = tmp_path / "csrc/include/aiter_enum.h"
    header.parent.mkdir(parents=True)
    header.write_text("enum class Kind : int {\n  No = -1,  // Off = 7,\n  Silu,\n  Gelu = 5\n};")
    core = ModuleType("core")
    adapt(core, tmp_path)
    kind = core.compile_ops("module_aiter_enum", "Kind")(lambda: None)
    assert {each.name: each.value for each in kind} == {"No": -1, "Silu": 0, "Gelu": 5}


def test_the_checkout_is_left_unchanged(findings, checkout):
    files = [path for path in checkout.rglob("*") if path.is_file()]
    assert {str(path.relative_to(checkout)): path.read_text() for path in files} == CHECKOUT


def test_without_a_checkout_its_files_are_unjudged():
    findings = first_findings([2, 3, 4], None)
    assert {finding.kind for finding in findings.values()} == {"unsupported"}
    assert "--aiter DIR" in findings[2].message and "--aiter DIR" in findings[3].message
    assert "opus/answer.hpp is not available" in findings[4].message


def test_another_folder_is_refused(tmp_path):
    (tmp_path / "submission.py").write_text("")
    with pytest.raises(InputError, match="is not a checkout of ROCm/aiter"):
        verify(tmp_path / "submission.py", [Shape(1, 64, 64)], settings=Settings(aiter=tmp_path))
