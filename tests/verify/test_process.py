"""However a run ends, none of its processes or files is left."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from mxfp4_bundle.isolation.process import ChildLostError, Limits, deferred, run_in_child

SOURCES = Path(__file__).with_name("sources")
PARENT = """
from mxfp4_bundle.isolation.process import Limits, deferred, run_in_child
for message in run_in_child(deferred("runaway:run", 0), Limits(60, 1)):
    print(*message, flush=True)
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
    [(0, Limits(4, 1), "hang", "--timeout"), (400, Limits(60, 0.3), "crash", "--memory")],
)
def test_a_limit_stops_everything(megabytes, limits, kind, flag):
    messages = run_in_child(deferred("runaway:run", megabytes), limits)
    leavings = next(messages)
    with pytest.raises(ChildLostError, match=flag) as lost:
        next(messages)
    assert lost.value.finding.kind == kind
    assert_all_gone(*leavings)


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
