import errno
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mxfp4_bundle.base.cache import cached, digest
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.scratch import scratch_folder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MXFP4_BUNDLE_CACHE", str(tmp_path / "cache"))


def test_rivals_build_once():
    builds, together = [], threading.Barrier(4)

    def build(folder):
        builds.append(folder)
        subprocess.run(["touch", folder / "made"], check=True)

    def ask(_):
        together.wait()
        return cached("kind", ["key"], build)

    with ThreadPoolExecutor(4) as pool:
        [folder] = set(pool.map(ask, range(4)))
    assert len(builds) == 1
    assert (folder / "made").is_file()


def test_a_failed_build_leaves_nothing_to_be_found():
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("kind", ["key"], fail)
    folder = cached("kind", ["key"], lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.glob("[a-z]*")] == ["whole"]


def test_keys_keep_their_parts_apart():
    assert digest([b"ab", b"c"]) != digest([b"a", b"bc"])


def test_a_cache_that_cannot_be_written_names_the_setting(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(UnjudgedError, match="MXFP4_BUNDLE_CACHE"):
        cached("kind", ["key"], lambda folder: None)


@pytest.mark.parametrize(
    "damage", [lambda path: path.write_bytes(b"wh"), lambda path: path.unlink()]
)
def test_a_damaged_entry_is_rebuilt(damage):
    def build(folder):
        (folder / "made").write_bytes(b"whole")

    damage(cached("kind", ["key"], build) / "made")
    assert (cached("kind", ["key"], build) / "made").read_bytes() == b"whole"


def test_a_full_disk_is_unjudged_and_never_cached():
    def fail(folder):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(UnjudgedError, match="No space left"):
        cached("kind", ["key"], fail)
    assert (cached("kind", ["key"], lambda folder: (folder / "made").touch()) / "made").exists()


def test_the_least_used_entries_go_first(tmp_path):
    script = (
        "import sys; from mxfp4_bundle.base.cache import cached; "
        "print(cached('kind', sys.argv[1:], lambda f: (f / 'made').write_bytes(bytes(400_000))))"
    )
    environment = os.environ | {"MXFP4_BUNDLE_CACHE_GB": "0.001"}
    runs = (
        subprocess.check_output([sys.executable, "-c", script, key], env=environment, text=True)
        for key in "abac"
    )
    assert [Path(folder.strip()).exists() for folder in list(runs)] == [True, False, True, True]


def test_a_killed_runs_folder_is_cleared_and_a_live_ones_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (killed := tmp_path / "mxfp4-killed").mkdir()
    (killed / ".owner").touch()
    with scratch_folder() as live, scratch_folder():
        assert live.exists() and not killed.exists()
