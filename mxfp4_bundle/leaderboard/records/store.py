"""results.jsonl: one measurement on each line. Lines that cannot be read are never dropped."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import locked, write_atomically
from mxfp4_bundle.leaderboard.records.measurement import Measurement
from mxfp4_bundle.leaderboard.records.text import read_leniently

DEFAULT_PATH = Path("results.jsonl")
# A reader of the first format would take another board's time for a score of ours.
OUR_FORMAT, OTHER_BOARDS_FORMAT = 1, 2
MAX_STORE_BYTES = 64_000_000

Warn = Callable[[str], None]


def load(path: Path, warn: Warn = lambda message: None) -> list[Measurement]:
    """Every measurement, oldest first. `warn` hears of each line that is passed over."""
    return list(_measurements(path, _lines(path), warn).values())


def add(path: Path, measurements: Iterable[Measurement], warn: Warn = lambda message: None) -> int:
    """Returns how many were new, or told more about one that was already there."""
    now = datetime.now(UTC).isoformat(timespec="seconds")
    incoming = [replace(each, added=each.added or now) for each in measurements]
    if not incoming:
        return 0
    with locked(path):
        lines = _lines(path)
        stored = _measurements(path, lines, warn)
        by_mean = defaultdict(list)
        for index, each in stored.items():
            by_mean[each.mean_us].append(index)
        changed = set()
        for new in incoming:
            merges = {i: merged for i in by_mean[new.mean_us] if (merged := stored[i].merged(new))}
            if any(merged == stored[i] for i, merged in merges.items()):
                continue
            index, merged = next(iter(merges.items()), (len(lines), new))
            if not merges:
                lines.append(
                    json.dumps({"format": OUR_FORMAT if new.is_of_gemm else OTHER_BOARDS_FORMAT})
                )
                by_mean[new.mean_us].append(index)
            lines[index] = json.dumps(json.loads(lines[index]) | merged.to_json())
            stored[index] = merged
            changed.add(index)
        if changed:
            write_atomically(path, "".join(f"{line}\n" for line in lines))
    return len(changed)


def _lines(path: Path) -> list[str]:
    text = read_leniently(path, MAX_STORE_BYTES) if path.exists() else ""
    return text.removesuffix("\n").split("\n") if text else []


def _measurements(path: Path, lines: list[str], warn: Warn) -> dict[int, Measurement]:
    found = {}
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        try:
            found[index] = _parse(line)
        except InputError as error:
            warn(f"{path}:{index + 1}: {error}; the line is kept but not used")
    return found


def _parse(line: str) -> Measurement:
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"format": int(version)} if version > OTHER_BOARDS_FORMAT:
                raise InputError(f"format {version} needs a newer mxfp4-bundle")
            case {"format": int(version)} as record if version >= OUR_FORMAT:
                return Measurement.from_json(record, is_of_gemm=version == OUR_FORMAT)
    raise InputError("damaged")
