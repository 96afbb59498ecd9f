"""Findings as SARIF 2.1.0, with all that GitHub's code scanning requires."""

import linecache
import os
import re
from collections import Counter
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mxfp4_bundle.base.cache import digest
from mxfp4_bundle.base.findings import ACCEPTABLE, Place
from mxfp4_bundle.report.alerts import Alert, place_of

Json = dict[str, Any]

RULES = {
    "mismatch": "The result differs from the reference.",
    "unwritten-output": "Nothing wrote some elements of the result.",
    "out-of-bounds": "An access lies outside its allocation, LDS or scratch.",
    "uninitialized": "Undefined bits reach a result, an address or the host.",
    "lds-race": "Two waves use a byte of LDS in no order, and one writes it.",
    "global-race": "Two parties use a byte of global memory in no order, and one writes it.",
    "missing-wait": "A value is used before a wait covers the load that fills it.",
    "hazard": "Two instructions are closer together than the chip allows.",
    "hang": "A loop does not end, or waves deadlock.",
    "crash": "The code did not compile, raised an exception or trapped.",
    "launch": "A launch cannot start, or is on the wrong stream.",
    "input-modified": "A kernel changed an input.",
    "stale-result": "A call used something that was kept from an earlier one.",
    "unsupported": "Not judged: the code needs something that is not modelled.",
}
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_ROOT = "%SRCROOT%"


def sarif(alerts: Sequence[Alert], subject: str, properties: Json) -> Json:
    """GitHub refuses a result with no location, so one with no line goes to the file `subject`."""
    kinds = list(dict.fromkeys([*RULES, *(alert.finding.kind for alert in alerts)]))
    linecache.checkcache()
    results, seen = [], Counter[str]()
    for alert in alerts:
        seen[identity := _identity(alert)] += 1
        fingerprints = {"mxfp4BundleFinding/v1": f"{identity}:{seen[identity]}"}
        results.append(_result(alert, subject) | {"partialFingerprints": fingerprints})
    name = "mxfp4-bundle"
    driver = {"name": name, "version": metadata.version(name), "rules": list(map(_rule, kinds))}
    run = {
        "tool": {"driver": driver},
        "originalUriBaseIds": {_ROOT: {"uri": Path.cwd().as_uri().removesuffix("/") + "/"}},
        "results": results,
        # With no results, a build that failed would look like clean code.
        "invocations": [{"executionSuccessful": bool(results) or properties["verdict"] == "pass"}],
        "properties": properties,
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(kind: str) -> Json:
    description = RULES.get(kind, kind)
    advice = f"The section on {kind} in mxfp4-bundle's docs/findings.md has the causes and fixes."
    if kind in ACCEPTABLE:
        advice += f" If it is harmless, add the comment `mxfp4-bundle: accept {kind}` to its line."
    return {
        "id": kind,
        "shortDescription": {"text": description},
        "fullDescription": {"text": description},
        "help": {"text": advice},
    }


def _result(alert: Alert, subject: str) -> Json:
    finding = alert.finding
    result: Json = {
        "ruleId": finding.kind,
        "level": alert.level,
        "message": _message(alert.text),
        "locations": [_location(alert.place or place_of(f"{subject}:1") or Place(".", 1))],
        "occurrenceCount": finding.count,
        "suppressions": [{"kind": "external"}] * finding.accepted,
    }
    if other := place_of(finding.other_place):
        text = _message(f"the other: {finding.related}")
        result["relatedLocations"] = [_location(other) | {"id": 1, "message": text}]
    if len(alert.chain) > 1:
        steps = [
            {"location": _location(place) | {"message": _message(_text_at(place) or place.file)}}
            for place in reversed(alert.chain)
        ]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    return result


def _location(place: Place) -> Json:
    file = {"uri": quote(os.fsencode(place.file)), "uriBaseId": _ROOT}
    if os.path.isabs(place.file):
        file = {"uri": Path(place.file).as_uri()}
    return {"physicalLocation": {"artifactLocation": file, "region": {"startLine": place.line}}}


def _message(text: str) -> Json:
    """Braces would be placeholders, and `[i](j)` a link."""
    text = text.replace("{", "{{").replace("}", "}}")
    return {"text": re.sub(r"[\[\]\\]", r"\\\g<0>", text) if "](" in text else text}


def _identity(alert: Alert) -> str:
    """Of its lines' text and not their numbers, so that it outlasts edits elsewhere."""
    finding = alert.finding
    lines = [(place.file, _text_at(place) or place.line) for place in alert.chain]
    words = finding.where or re.sub(r"0x\w+|\d+", "", finding.message)
    return digest([finding.kind, lines or words])


def _text_at(place: Place) -> str:
    return " ".join(linecache.getline(os.path.abspath(place.file), place.line).split())
