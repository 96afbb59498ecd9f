import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from command_line import run
from variants.sample_project import write

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import write_atomically
from mxfp4_bundle.bundle.config import load_config, write_choices
from mxfp4_bundle.bundle.config.missed import log_missed, read_missed
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.bundle.variants import Catalog
from mxfp4_bundle.ops.gemm.shape import Shape

SHAPE = Shape(4, 64, 896)
NEW = "{m: 4, n: 64, k: 896, variant: staged, params: {flip: false}}"


def record(project, path, min_batch=None, name="staged"):
    params = {"flip": False} if name == "staged" else {}
    choice = Catalog(project).choose(SHAPE, name, params, min_batch)
    write_choices(path, lambda listed: {choice.span: choice})
    return choice


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# µ\nshapes:\n  - 4x64x896  # why\n", f"# µ\nshapes:\n  - {NEW} # why\n"),
        ("shapes: [8x64x64, [4, 64, 896]]", f"shapes: [8x64x64, {NEW}]\n"),
        (
            "shapes:\n- m: 4  # rows\n  n: 64\n  k: 896\n\n# next\n- 8x64x64\n",
            "shapes:\n- m: 4  # rows\n  n: 64\n  k: 896\n  variant: staged\n  params: {flip: false}"
            "\n\n# next\n- 8x64x64\n",
        ),
        (
            "shapes:\n    - 8x64x64 # a\ngpu: x\n",
            f"shapes:\n    - 8x64x64 # a\n    - {NEW}\ngpu: x\n",
        ),
        ("shapes:\n- m: 8\n  n: 64\n  k: 64", f"shapes:\n- m: 8\n  n: 64\n  k: 64\n- {NEW}\n"),
        ("shapes: [8x64x64,]\n", f"shapes: [8x64x64, {NEW}]\n"),
        ("shapes: []  # none\n", f"shapes:     # none\n  - {NEW}\n"),
        ('{"shapes": []}', f'{{"shapes": [{NEW}]}}\n'),
        (
            "---\nshapes:\n- { m: 8,   n: 64 , k: 64 }\n",
            f"---\nshapes:\n- {{ m: 8,   n: 64 , k: 64 }}\n- {NEW}\n",
        ),
        ("\ufeffshapes:\r\n- 4x64x896\r\n", f"\ufeffshapes:\r\n- {NEW}\r\n"),
        (
            "shapes:\n- {shape: 4x64x896, variant: gone}\n",
            "shapes:\n- {shape: 4x64x896, variant: staged, params: {flip: false}}\n",
        ),
        (
            "shapes:\n- shape: 4x64x896\n  params:\n    # waves: 2\ngpu: x\n",
            "shapes:\n- shape: 4x64x896\n  params: {flip: false}\n  variant: staged\n"
            "    # waves: 2\ngpu: x\n",
        ),
        (
            "shapes:\n- shape: 4x64x896\n  variant: x\n  params:\n    a: 1  # why\n    b: 2\n",
            "shapes:\n- shape: 4x64x896\n  variant: staged\n  params:\n    flip: false\n# why\n",
        ),
        (
            "shapes:\n- {m: 4, n: &n 64, k: 896}\n- {m: 8, n: *n, k: 64}\n",
            f"shapes:\n- {NEW.replace('n: 64', 'n: &n 64')}\n- {{m: 8, n: *n, k: 64}}\n",
        ),
        (
            "shapes:\n- &a {m: 4, n: 64, k: 896}\n- {<<: *a, m: 8}\n",
            f"shapes:\n- {NEW}\n- {{<<: {{m: 4, n: 64, k: 896}}, m: 8}}\n",
        ),
        (
            "shapes:\n- {shape: 4x64x896, variant: &v generic}\n- {shape: 8x64x64, variant: *v}\n",
            "shapes:\n- {shape: 4x64x896, variant: staged, params: {flip: false}}\n"
            "- {shape: 8x64x64, variant: &v generic}\n",
        ),
    ],
)
def test_only_the_entry_changes(project, before, after):
    path = write("shapes.yaml", before)
    choice = record(project, path)
    assert path.read_bytes().decode() == after
    assert load_config(path).entry_for(SHAPE).choice == choice


def test_a_range_is_replaced_whole(project):
    path = write("shapes.yaml", "shapes:\n- 1-4x64x896\n")
    record(project, path, min_batch=1, name="generic")
    assert path.read_text() == "shapes:\n- {m: 1-4, n: 64, k: 896, variant: generic}\n"


def test_atomic_write_keeps_links_and_permissions(tmp_path):
    target = write(tmp_path / "target", "old")
    target.chmod(0o640)
    (tmp_path / "link").symlink_to(target)
    write_atomically(tmp_path / "link", "new")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)


def test_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    target = write(tmp_path / "target", "old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="target: cannot write: No space"):
        write_atomically(target, "new")
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "old"


@pytest.mark.parametrize(
    "before",
    [
        "shapes:\n  - m: 4\n    n: 64\n    k: 896\n    variant: generic\n"
        "    params:\n      # why\nfallback: error\n",
        "shapes:\n  - {m: 4, n: &n 64, k: &k 896}  # why\n  - {m: 8, n: *n, k: *k}\n",
    ],
)
def test_empty_params_and_anchors_are_written(project, before):
    choice = record(project, write("shapes.yaml", before))
    assert (
        load_config().entries[0].choice == choice
        and "# why" in (project / "shapes.yaml").read_text()
    )


@pytest.mark.parametrize(
    "form", ["shapes:\n  - {}  # why\n  - 9x64x64\n", "shapes: [{}, 9x64x64]  # why\n"]
)
def test_a_part_of_a_listed_range_goes_to_another_variant(project, form):
    write("shapes.yaml", form.format("{shape: 1-40x64x896, variant: split, calls: 3}"))
    assert run("add", "--variant", "generic", "17-32x64x896").exit_code == 0
    assert [(e.choice.label, e.choice.variant.name, e.calls) for e in load_config().entries] == [
        ("1-16x64x896", "split", 3),
        ("17-32x64x896", "generic", 3),
        ("33-40x64x896", "split", 3),
        ("9x64x64", "generic", 1),
    ]
    assert "# why" in (project / "shapes.yaml").read_text()


def test_a_log_adds_only_what_is_missing_and_a_bad_one_adds_nothing(project):
    write("log", "1-8x64x896\r\n\r\n1-16x64x896\r\n1-8x64x896\r\n")
    assert run("add", "--missed", "log").stdout.splitlines()[:2] == [
        "added 1-3x64x896",
        "added 5-16x64x896",
    ]
    assert "already" in run("add", "--missed", "log").stdout
    before = (project / "shapes.yaml").read_text()
    done = run("add", "--missed", str(write("log", "1-99x64x896\n1-8x64\n")))
    assert (done.exit_code, (project / "shapes.yaml").read_text()) == (2, before)
    assert "log:2" in done.stderr


def at_once(*commands):
    """Each starts only when all have loaded the tool, so that they really collide."""
    script = "import sys, mxfp4_bundle.cli.add, mxfp4_bundle.cli.init; print(flush=True); input()"
    children = [
        subprocess.Popen(
            [sys.executable, "-c", f"{script}; mxfp4_bundle.cli.main()", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for command in commands
    ]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.write(b"\n")
        child.stdin.close()
    return sorted(child.wait() for child in children)


def test_adds_at_once_lose_nothing(project):
    write("shapes.yaml", "shapes: []\n")
    spans = ["1x64x512", "2x64x512", "3x128x512", "1-9x192x512", "5-20x192x512"]
    assert at_once(*(["add", span] for span in spans)) == [0] * 5
    rows = [
        (e.shape.n, m) for e in load_config().entries for m in range(e.min_batch, e.shape.m + 1)
    ]
    assert sorted(rows) == [(64, 1), (64, 2), (128, 3), *((192, m) for m in range(1, 21))]


def test_of_inits_at_once_one_writes(project):
    assert at_once(*[["init", "new"]] * 3) == [0, 2, 2]
    assert load_config("new/shapes.yaml").entries[0].choice.variant.name == "my_kernel"


def test_workers_log_their_misses_at_once_and_after_an_edit(project):
    path = project / "log"
    path.write_bytes("# mine\r\n1-8x64x64".encode("utf-16"))
    spans = [Span.parse(f"1-{m}x128x64") for m in range(2, 22)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda span: log_missed(path, span), spans * 2))
    assert sorted(read_missed(path)) == sorted([Span.parse("1-8x64x64"), *spans])


def test_a_librarys_shapes_are_padded_as_its_call_pads_them(project):
    write("shapes.yaml", "target: library\nshapes: []\n")
    assert run("add", "1-16x12x5152").stdout.startswith("added 1-16x64x5184")
    assert "multiple of 32" in run("add", "1x64x40").stderr
    write("shapes.yaml", "shapes: []\n")
    assert "multiple of 64" in run("add", "1-16x12x5120").stderr


@pytest.mark.parametrize(
    ("line", "status"), [("1-{0}x64x64", 0), ("{0}x64x64", 2), ("1x{0}0x64", 2)]
)
def test_a_long_log_is_added_or_refused_whole(project, line, status):
    before = write("shapes.yaml", "shapes: []\n").read_text()
    write("log", "\n".join(line.format(size) for size in range(1, 40_000)))
    assert run("add", "--missed", "log").exit_code == status
    assert ((project / "shapes.yaml").read_text() == before) == bool(status)
