import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mxfp4_bundle.base.cache import cached, digest
from mxfp4_bundle.base.errors import UnjudgedError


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
