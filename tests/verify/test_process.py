"""However a run ends, none of its processes or files is left."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from mxfp4_bundle.isolation.limits import ChildLostError, Limits
from mxfp4_bundle.isolation.worker import Worker

SOURCES = Path(__file__).with_name("sources")
PARENT = """
from mxfp4_bundle.isolation.worker import Limits, Worker
with Worker("runaway:serve", limits=Limits(60, 1)) as worker:
    print(*worker.ask("who"), flush=True)
    worker.ask(0)
"""


@pytest.fixture(autouse=True)
def importable_task(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SOURCES))


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_all_gone(home, *pids):
    deadline = time.monotonic() + 20
    while (os.path.exists(home) or any(map(is_running, pids))) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(pids) >= 4 and not any(map(is_running, pids)) and not os.path.exists(home)


@pytest.mark.parametrize(
    ("megabytes", "limits", "kind", "flag"),
    [(0, Limits(2, 1), "hang", "--timeout"), (400, Limits(60, 0.3), "unsupported", "--memory")],
)
def test_a_limit_stops_everything(megabytes, limits, kind, flag):
    worker = Worker("runaway:serve", limits=limits)
    leavings = worker.ask("who")
    with pytest.raises(ChildLostError, match=flag) as lost:
        worker.ask(megabytes)
    assert lost.value.finding.kind == kind
    assert_all_gone(*leavings)


def test_compiling_is_no_hang():
    with Worker("runaway:serve", limits=Limits(1, 1)) as worker:
        assert worker.ask("compile") is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_end_of_the_parent_stops_everything(number):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        leavings = parent.stdout.readline().split()
        parent.send_signal(number)
    assert_all_gone(*leavings)
