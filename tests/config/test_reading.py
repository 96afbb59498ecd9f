import re
from pathlib import Path

import pytest
from command_line import run
from variants.sample_project import write

from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import find_config, load_config
from mxfp4_bundle.ops.gemm.shape import Shape

CLEAN = """\
leaderboard: amd-mxfp4-mm
gpu: MI355X
shapes:
  - {m: 4, n: 2880, k: 512}
  - {m: 16, n: 64, k: 1792, variant: split, params: {split_k: 14, wide: false}}
fallback: generic
"""
FIRST = "{m: 4, n: 2880, k: 512}"
SPELLINGS = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "utf-16": CLEAN.encode("utf-16"),
    "upper-case keys": re.sub(r"\w+:", lambda key: key[0].upper(), CLEAN),
    "quoted values": re.sub(r": (\w+)(?=[,}])", r': "\1"', CLEAN),
    "only shapes": "".join(CLEAN.splitlines(keepends=True)[2:5]),
    "documents": f"---\n{CLEAN}---\n",
    "text": CLEAN.replace(FIRST, "4x2880x512  # µs"),
    "spaced text": CLEAN.replace(FIRST, "4 X 2880 X 512"),
    "list": CLEAN.replace(FIRST, "[4, 2880, '512']"),
    "shape key": CLEAN.replace(FIRST, "shape: 4x2880x512\n    variant:\n    params:"),
    "merge": CLEAN.replace(FIRST, "&a " + FIRST).replace("{m: 16", "{<<: *a, m: 16"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_same_bytes(project, spelling):
    clean = render_draft(load_config(write("shapes.yaml", CLEAN)))
    assert render_draft(load_config(write("other.yaml", SPELLINGS[spelling]))) == clean


def test_entries(project):
    config = load_config(write("shapes.yaml", CLEAN))
    assert [(e.shape, e.min_batch, e.line, str(e.choice)) for e in config.entries] == [
        (Shape(4, 2880, 512), 4, 4, "generic"),
        (Shape(16, 64, 1792), 16, 5, "split(split_k=14, wide=false, order=rows)"),
    ]


@pytest.mark.parametrize(
    "item",
    ["1-16x64x896", "{m: 1-16, n: 64, k: 896}", "{m: [1, 16], n: 64, k: 896}", "[1 - 16, 64, 896]"],
)
def test_ranges(project, item):
    (entry,) = load_config(write("shapes.yaml", f"shapes: [{item}]")).entries
    assert (entry.min_batch, entry.shape) == (1, Shape(16, 64, 896))


BOMB = "a0: &a0 [1, 1]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(9)
)
BAD = [
    ("", 1, "empty"),
    ("# nothing\n", 1, "empty"),
    ("gpu: MI355X\n", 1, "needs a value for `shapes`"),
    ("- 4x64x64\n", 1, "must be `key: value` pairs"),
    ("shapes: 4x64x64\n", 1, "must be a list"),
    ("shapes: []\nfalback: error\n", 2, "did you mean fallback?"),
    ("shapes: []\nfallback: eror\n", 2, "did you mean error?"),
    ("shapes: []\nfallback: error\n", 1, "nothing could run"),
    ("shapes: []\nSHAPES: []\n", 2, "repeated (first on line 1)"),
    ("shapes: []\n---\nshapes: []\n", 3, "second YAML document"),
    ("shapes: []\ngpu: MI 355\n", 2, "one word"),
    ('shapes: []\nleaderboard: "x\\nimport os"\n', 2, "one word"),
    ("shapes:\n- 4x64x64\n- [4, 64, 64]\n", 3, "repeated (first on line 2)"),
    ("shapes:\n- 1-16x64x64\n- 16-32x64x64\n", 3, "overlaps 1-16x64x64"),
    ("shapes:\n- 16-1x64x64\n", 2, "must run upwards"),
    ("shapes:\n- 0-4x64x64\n", 2, "must run upwards"),
    ("shapes:\n- m: 4\n  n: 64\n  k: 100\n", 4, "K = 100 must be a multiple of 64"),
    ("shapes:\n- [4.5, 64, 64]\n", 2, "m must be a whole number"),
    ("shapes:\n- [true, 64, 64]\n", 2, "m must be a whole number"),
    ("shapes:\n- [4, 64]\n", 2, "write a shape as"),
    ("shapes:\n- {m: 4, n: 64}\n", 2, "needs a value for `k`"),
    ("shapes:\n- {m: 4, shape: 4x64x64}\n", 2, "not both"),
    ("shapes:\n- 65536x65536x64\n", 2, "32-bit offsets"),
    ("shapes:\n- [" + "9" * 5000 + ", 64, 64]\n", 2, "m must be a whole number"),
    ("shapes:\n- shape: 4x64x64\n  variant: splat\n", 3, "did you mean split?"),
    ("shapes:\n- {shape: 99x64x512, variant: split}\n", 2, "M must be at most 64"),
    ("shapes:\n- {shape: 1-4x64x512, variant: staged}\n", 2, "serves one batch size"),
    ("shapes:\n- {shape: 4x64x512, params: {split_k: 2}}\n", 2, "name it with `variant:`"),
    ("shapes:\n- shape: 4x64x512\n  variant: split\n  params: {wde: true}\n", 4, "mean wide?"),
    ("shapes:\n- {m: 4, n: 64\n- 4x64x64\n", 4, "flow mapping from line 2"),
    ("shapes:\n\t- 4x64x64\n", 2, "use spaces"),
    ("shapes:\n- \x07\n", 2, "broken YAML"),
    (b"shapes: []\n# \xb5s\n", 2, "not UTF-8"),
    ("shapes: &a [*a]\n", 1, "no complete anchor"),
    ("shapes: " + "[" * 50 + "]" * 50, 1, "limit of 8 levels"),
    (BOMB, 5, "limit of 20,000 values"),
    ("a: &a 1\nb: [" + "*a, " * 300 + "]", 2, "limit of 256 aliases"),
    ("shapes:\n" + "".join(f"- {m}x64x64\n" for m in range(1, 600)), 514, "limit of 512 shapes"),
]


@pytest.mark.parametrize(("text", "line", "cause"), BAD, ids=[case[2] for case in BAD])
def test_bad_files_get_one_located_message(project, text, line, cause):
    write("shapes.yaml", text)
    result = run("build")
    assert result.exit_code == 2
    (message,) = result.stderr.splitlines()
    assert message.startswith(f"error: shapes.yaml:{line}: ") and cause in message
    assert not Path("dist").exists()


def test_large_and_missing_files(project):
    write("shapes.yaml", "#" * 200_000)
    for arguments, cause in (((), "limit of 131,072 bytes"), (("--shapes", "no"), "No such file")):
        result = run("build", *arguments)
        assert result.exit_code == 2 and cause in result.stderr


def test_the_packaged_file_serves_where_there_is_none(project):
    assert find_config() == Path("shapes.yaml")
    Path("shapes.yaml").unlink()
    assert find_config().is_absolute() and find_config().is_file()
