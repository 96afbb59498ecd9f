"""The emulated GPU with no problem: whatever a program does on it is checked.

A program is all of its processes. Each Python among them gets the GPU as it starts, through
startup/sitecustomize.py, and appends what it finds to one journal.
"""

import atexit
import fcntl
import io
import os
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from mxfp4_bundle.backends.settings import Settings, emulated_gpu
from mxfp4_bundle.backends.submission import add_cause
from mxfp4_bundle.base import progress
from mxfp4_bundle.base.findings import Finding, fold
from mxfp4_bundle.base.locations import count_as_users, name_files_from
from mxfp4_bundle.base.scratch import PROGRAM_VARIABLE, is_held
from mxfp4_bundle.fake_rocm import machine, triton
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.hip.rocm import ahead_of
from mxfp4_bundle.fake_rocm.stopwatch import Stopwatch

DEFAULT_SCHEDULE = 2  # a shuffle, since a program is run only once

_STARTUP = Path(__file__).with_name("startup")
_SECONDS_FOR_STRAGGLERS = 10
_ORDERS, _JOURNAL = "orders", "journal"


@dataclass(frozen=True)
class Orders:
    settings: Settings
    schedule: int = DEFAULT_SCHEDULE
    script: str = ""  # counts as the user's own code, wherever it lies
    stopwatch: Callable[[EmulatedGpu], Stopwatch] | None = None  # in place of the host's clock
    root: str = field(default_factory=os.getcwd)  # findings name files from here


class Journal:
    """What the processes of a program have found, in a folder that they all know."""

    def __init__(self, folder: Path, orders: Orders) -> None:
        self.folder, self._schedule, self._read = folder, orders.schedule, 0
        (folder / _ORDERS).write_bytes(pickle.dumps(orders))
        (folder / _JOURNAL).touch()

    def environment(self) -> dict[str, str]:
        """With this, a process joins the program."""
        return {
            PROGRAM_VARIABLE: str(self.folder),
            "PYTHONPATH": ahead_of("PYTHONPATH", _STARTUP),
            "OMP_WAIT_POLICY": os.environ.get("OMP_WAIT_POLICY", "passive"),
        }

    def add(self, findings: list[Finding]) -> None:
        with (self.folder / _JOURNAL).open("ab", buffering=0) as file:
            file.write(pickle.dumps((findings, [], [], 0, 0)))

    def await_all(self) -> None:
        """Gives processes that have outlived the first one a while to end."""
        deadline = time.monotonic() + _SECONDS_FOR_STRAGGLERS
        while is_held(self.folder / _JOURNAL):
            if time.monotonic() > deadline:
                return self.add([Finding("unsupported", "the program left a process running")])
            time.sleep(0.05)

    def take(self) -> Activity:
        """What has been added since this was last called."""
        with (self.folder / _JOURNAL).open("rb") as file:
            file.seek(self._read)
            self._read += len(content := file.read())
        return self._activity(content)

    def everything(self) -> Activity:
        """From the start, and with the journals in folders below this one."""
        return self._activity(b"".join(map(Path.read_bytes, sorted(self.folder.rglob(_JOURNAL)))))

    def _activity(self, content: bytes) -> Activity:
        entries, activity = io.BytesIO(content), Activity()
        while entries.tell() < len(content):
            findings, notes, estimates, launches, instructions = pickle.load(entries)
            activity.findings += findings
            activity.notes += [note for note in notes if note not in activity.notes]
            activity.estimates += estimates
            activity.launch_count += launches
            activity.instructions += instructions
        activity.findings = [
            replace(f, schedule=self._schedule or None) if f.kernel and "race" in f.kind else f
            for f in fold(activity.findings)
        ]
        return activity


class Program:
    """This process's part in a program."""

    joined: ClassVar["Program | None"] = None
    _journal: int  # a file descriptor

    def __init__(self, orders: Orders) -> None:
        self.gpu = emulated_gpu(orders.settings)
        self.gpu.runs_a_program, self.gpu.device.schedule = True, orders.schedule
        self.gpu.on_news = self.tell
        if orders.stopwatch:
            self.gpu.stopwatch = orders.stopwatch(self.gpu)
        name_files_from(orders.root)
        if orders.script:
            count_as_users(Path(orders.script))
        machine.install(self.gpu, orders.settings.aiter)
        atexit.register(self.gpu.queues.settle)

    @classmethod
    def join(cls) -> "Program":
        """The one that the environment names. A process that has a GPU already keeps it."""
        folder = Path(os.environ[PROGRAM_VARIABLE])
        program = cls.joined = cls.joined or cls(pickle.loads((folder / _ORDERS).read_bytes()))
        program._journal = os.open(folder / _JOURNAL, os.O_WRONLY | os.O_APPEND)
        fcntl.flock(program._journal, fcntl.LOCK_SH)  # which shows that this process is still there
        return program

    def tell(self) -> None:
        """At once, since the process may never return. One write cannot mix with another's."""
        activity = self.gpu.activity
        notes = activity.notes + activity.shown
        for what in activity.gemm_stand_ins:
            notes += [f"a product was computed on the CPU, by {what}"] * (what[:6] != "torch.")
        counts = activity.launch_count, activity.instructions
        os.write(
            self._journal, pickle.dumps((activity.findings, notes, activity.estimates, *counts))
        )
        activity.findings, activity.notes, activity.shown, activity.estimates = [], [], [], []
        activity.launch_count = activity.instructions = 0
        activity.gemm_stand_ins.clear()

    def end_with(self, error: BaseException | None) -> None:
        """An error counts as a finding only if it comes of a failed build or of what is not
        modelled. Afterwards a GPU that had stopped goes on."""
        self.gpu.queues.judge_host()
        if error and not self.gpu.activity.is_cut_short:
            add_cause(found := [error.finding] if hasattr(error, "finding") else [], error)
            is_missing = isinstance(error, ModuleNotFoundError) and "FlyDSL" not in found[0].message
            if misfit := triton.misfit(error):  # a program has no runner whose Triton would decide
                self.gpu.add(replace(found[0], kind="unsupported", message=misfit))
            elif hasattr(error, "finding") or (found[0].kind == "unsupported" and not is_missing):
                self.gpu.add(found[0])
        self.tell()
        self.gpu.activity = Activity()


def start() -> None:
    """What sitecustomize.py calls."""
    program, show = Program.join(), sys.excepthook

    def excepthook(kind: Any, error: BaseException, frames: Any) -> None:
        program.end_with(error)
        show(kind, error, frames)

    sys.excepthook = excepthook
    progress.send_to(progress.now_and_then(lambda line: print(f"gfx950: {line}", file=sys.stderr)))
