"""The sizes of one case, and how people spell them."""

import re
from collections.abc import Mapping
from typing import Any

from mxfp4_bundle.base.document import parse_literal
from mxfp4_bundle.base.errors import InputError

Value = int | float | bool | str

_FLOAT = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+)([eE][-+]?\d+)?")


class Size:
    """Values by name. Their order does not count, since logs have another than task.yml."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        self._values = dict(values)

    @property
    def values(self) -> dict[str, Any]:
        return dict(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and (type(self), self.values) == (type(other), other.values)

    def __hash__(self) -> int:
        return hash(frozenset(self.values.items()))

    def __str__(self) -> str:
        return spell_pairs(self.values) or "-"

    def to_json(self) -> dict[str, Any]:
        return {"params": self.values}


def spell_pairs(values: Mapping[str, Value]) -> str:
    return ",".join(f"{key}={value}" for key, value in values.items())


def parse_value(text: str) -> Value:
    value = parse_literal(text)
    return float(text) if isinstance(value, str) and _FLOAT.fullmatch(text) else value


def parse_pairs(text: str) -> dict[str, Value]:
    pairs = [re.split("[=:]", part, maxsplit=1) for part in re.split("[,;]", text) if part.strip()]
    if not pairs or not all(len(pair) == 2 and all(map(str.strip, pair)) for pair in pairs):
        raise InputError(f"{text[:60]!r} is not a case; write key=value pairs, such as m=64,k=128")
    return {key.strip(): parse_value(value.strip()) for key, value in pairs}
