"""Times measured on real hardware: read from logs, and kept in results.jsonl."""

from mxfp4_bundle.leaderboard.records.log import Log
from mxfp4_bundle.leaderboard.records.measurement import (
    LEADERBOARD_DEVICE,
    MeasuredKernel,
    Measurement,
    attribute,
    best,
    device_name,
)
from mxfp4_bundle.leaderboard.records.parsing import parse_log, read_log
from mxfp4_bundle.leaderboard.records.store import DEFAULT_PATH, add, load
from mxfp4_bundle.leaderboard.records.text import read_submission

__all__ = [
    "DEFAULT_PATH",
    "LEADERBOARD_DEVICE",
    "Log",
    "MeasuredKernel",
    "Measurement",
    "add",
    "attribute",
    "best",
    "device_name",
    "load",
    "parse_log",
    "read_log",
    "read_submission",
]
