"""Reads a log of any form. Each reader takes the lines that it knows, so forms may be mixed."""

import re
from pathlib import Path

from mxfp4_bundle.leaderboard.records import bot_report, eval_log, popcorn_output
from mxfp4_bundle.leaderboard.records.log import Log
from mxfp4_bundle.leaderboard.records.measurement import LEADERBOARD_DEVICE, device_name
from mxfp4_bundle.leaderboard.records.text import clean_lines, read_leniently
from mxfp4_bundle.ops.registry import GEMM

MAX_LOG_BYTES = 4_000_000
_BOARD = re.compile(r'(?:"leaderboard": ?"|^Leaderboard: )([\w.-]{1,100})')


def read_log(path: Path, device: str = LEADERBOARD_DEVICE, board: str | None = None) -> Log:
    return parse_log(read_leniently(path, MAX_LOG_BYTES), device, board)


def parse_log(text: str, device: str = LEADERBOARD_DEVICE, board: str | None = None) -> Log:
    """Reads the times and the verdict in a log of any kind.

    `device` stands for the GPU where the log names none. `board` overrides the log's.
    """
    lines = clean_lines(text)
    named = (found[1] for found in map(_BOARD.search, lines) if found)
    log = Log(board or next(named, GEMM.board))
    for reader in (eval_log, bot_report, popcorn_output):
        reader.read(lines, device_name(device), log)
    log.measurements = list(dict.fromkeys(log.measurements))
    log.failures, log.errors, log.notes = (
        list(dict.fromkeys(messages)) for messages in (log.failures, log.errors, log.notes)
    )
    return log
