"""Sends a file to the leaderboard through the user's popcorn, and reads the answer."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base.errors import BundleError, UnjudgedError
from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.ops.op import Op, OpSize
from mxfp4_bundle.ops.registry import GEMM
from mxfp4_bundle.problems.header import header_of

MODES = ("test", "benchmark", "leaderboard")
WAIT_SECONDS = 3700  # popcorn gives up by itself after an hour
PROGRAMS = ("popcorn", "popcorn-cli")
INSTALL = "install gpu-mode/popcorn-cli, then run `popcorn register discord` once"

_BOARD = {"leaderboard": GEMM.board, "gpu": records.LEADERBOARD_DEVICE}
# Words of an error, whether the file is at fault, and what to tell the user.
_REFUSALS: tuple[tuple[str, type[BundleError], str], ...] = (
    ("KernelGuard| hacked:", BundleError, "the server's KernelGuard check rejected the file"),
    ("work on another stream", BundleError, "the server refused the file for a banned word"),
    ("rate limit|status 429", UnjudgedError, "you have reached the rate limit; try again later"),
    (
        "deadline to submit",
        UnjudgedError,
        "this leaderboard's deadline has passed; `bench` and `profile` still give times",
    ),
    (
        "timed out waiting",
        UnjudgedError,
        "popcorn timed out, but the job may yet finish: see `popcorn submissions list`",
    ),
    ("timed_out|timeout", UnjudgedError, "the job timed out on the leaderboard's runner"),
    (
        r"status 40[13]|popcorn(-cli)? (re)?register|not (registered|logged in)|register first",
        UnjudgedError,
        "popcorn is not logged in; run `popcorn register discord` (or `github`)",
    ),
)


@dataclass(frozen=True)
class Answer:
    mode: str
    stdout: str
    stderr: str
    status: int | None  # None if we stopped waiting
    log: records.Log

    def check(self) -> None:
        """Raises unless the answer says that the file passed. popcorn's status 0 does not."""
        if self.log.failures:
            failures = "".join(f"\n  {failure}" for failure in self.log.failures)
            raise BundleError(f"the file failed on the leaderboard:{failures}")
        if self.status is None:
            raise UnjudgedError(
                "popcorn timed out (--wait raises the limit), but the job may yet finish: "
                "see `popcorn submissions list`"
            )
        if self.log.errors or self.status:
            last_words = self.log.errors or self.stderr.strip().splitlines()[-3:]
            detail = "\n".join(last_words) or f"exit status {self.status}"
            for words, kind, message in _REFUSALS:
                if re.search(words, detail, re.IGNORECASE):
                    raise kind(f"{message}\npopcorn said: {detail}")
            raise UnjudgedError(f"popcorn failed: {detail}")
        timed = {"ranked": "leaderboard", "benchmark": "benchmark"}
        passed = self.log.passed | {timed.get(each.mode) for each in self.log.measurements}
        if self.mode not in passed:
            raise UnjudgedError(f"popcorn's answer does not say that the {self.mode} run passed")


def shapes_run(op: Op, mode: str) -> list[OpSize]:
    return list({"test": op.test_seeds, "benchmark": op.benchmark_seeds}.get(mode, op.seeds))


def find_popcorn() -> str | None:
    return next(filter(None, map(shutil.which, PROGRAMS)), None)


def command_for(program: str, file: Path, text: str, mode: str) -> list[str]:
    """The file's own header says where it goes."""
    header = header_of(text)
    flags = [word for key, value in (_BOARD | header).items() for word in (f"--{key}", value)]
    name = os.path.join(os.curdir, file) if str(file).startswith("-") else str(file)
    return [program, "submit", "--no-tui", *flags, "--mode", mode, name]


def send(
    command: list[str], mode: str, seconds: float = WAIT_SECONDS, board: str = GEMM.board
) -> Answer:
    status = None
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds
        )
        outputs, status = (done.stdout, done.stderr), done.returncode
    except subprocess.TimeoutExpired as expired:
        outputs = (expired.stdout or b"", expired.stderr or b"")
    except OSError as error:
        raise UnjudgedError(f"cannot run {command[0]}: {error.strerror}") from None
    stdout, stderr = (output.decode(errors="replace") for output in outputs)
    return Answer(
        mode, stdout, stderr, status, records.parse_log(f"{stderr}\n{stdout}", board=board)
    )
