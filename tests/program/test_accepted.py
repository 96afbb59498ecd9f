from pathlib import Path

import pytest

from mxfp4_bundle.base.accepted import add_accepted, read_accepted, unmatched
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.findings import Finding, judge, with_acceptances

TEXT = "# theirs\n\n lds-race@./src/a b.hip:4  # harmless\nhazard @ gemm<f::{lambda()#1}>"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path("accepted.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_is_read_as_people_save_it(file, encoding):
    file.write_text(TEXT, encoding, newline="\r\n")
    entries = read_accepted(file)
    assert list(map(str, entries)) == ["lds-race@src/a b.hip:4", "hazard@gemm<f::{lambda()#1}>"]
    assert unmatched(entries, [Finding("hazard", "", where="gemm<f::{lambda()#1}>")]) == [
        "accepted.txt:3: lds-race@src/a b.hip:4 matched no finding of this run"
    ]


@pytest.mark.parametrize(
    "line",
    [
        *("mismatch@a.hip:4", "lds_race@a.hip:4", "a.hip:4", "hazard", "hazard@a.hip"),
        *("hazard@a.hip:x", "hazard@a.hip:0", "hazard@a.hip:4:7", "hazard@a.hip:4 hazard@a.hip:5"),
    ],
)
def test_a_bad_line_is_named(file, line):
    file.write_text(f"# fine\n{line}\n")
    with pytest.raises(InputError, match=r"^accepted\.txt:2: "):
        read_accepted(file)


def test_writing_keeps_what_was_there_and_adds_only_what_reads_back(file):
    file.write_text(TEXT)
    findings = [
        Finding("lds-race", "known", where="src/a b.hip:4"),
        Finding("out-of-bounds", "two\nhazard@lines.hip:1", where="b.hip:9"),
        Finding("out-of-bounds", "again", where="b.hip:9"),
        Finding("global-race", "by the host", related="c.py:3: a memcpy"),
    ]
    others = [
        Finding("hang", "", where="b.hip:1"),
        Finding("global-race", "no line"),
        Finding("hazard", "", where="a #1.hip:2"),
    ]
    add_accepted(file, findings + others)
    expected = f"{TEXT}\n\n# two hazard@lines.hip:1\nout-of-bounds@b.hip:9\n"
    expected += "\n# by the host\nglobal-race@c.py:3\n"
    assert file.read_text() == expected
    assert judge(with_acceptances(findings, read_accepted(file))) == "pass"
    assert add_accepted(file, findings) == [] and file.read_text() == expected
