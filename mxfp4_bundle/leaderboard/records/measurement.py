"""One measured time, and what it was a time of."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Protocol

from mxfp4_bundle.ops.op import OpSize
from mxfp4_bundle.ops.registry import GEMM, op_of_board
from mxfp4_bundle.problems.size import Size

LEADERBOARD_DEVICE = "MI355X"
MAX_US = 1e12


class Identity(Protocol):
    """What a bundle declares about one of its kernels."""

    @property
    def variant(self) -> str: ...
    @property
    def params(self) -> Mapping[str, Any]: ...
    @property
    def id(self) -> str: ...


@dataclass(frozen=True)
class MeasuredKernel:
    """What a file declared for the shape that was timed."""

    variant: str
    params: dict[str, Any] = field(hash=False)
    id: str


@dataclass(frozen=True)
class Measurement:
    shape: Size | None  # None for the geometric mean of a whole file
    mean_us: float
    err_us: float | None = None  # the standard error of the mean
    best_us: float | None = None
    worst_us: float | None = None
    runs: int | None = None
    mode: str = "benchmark"  # "ranked" has new inputs for each call; "secret" is its rerun
    source: str = "bench"  # or "eval.py", "report" or "popcorn"
    device: str = LEADERBOARD_DEVICE
    kernel: MeasuredKernel | None = None
    file_hash: str | None = None
    added: str | None = None  # set by the store
    board: str = GEMM.board

    @property
    def is_of_gemm(self) -> bool:
        """Such a record has M, N and K in place of a board and its `params`."""
        return self.board == GEMM.board and isinstance(self.shape, GEMM.size | None)

    @property
    def is_gfx950(self) -> bool:
        return re.search(r"gfx950|MI[ -]?35[05]", self.device, re.IGNORECASE) is not None

    def merged(self, other: "Measurement") -> "Measurement | None":
        """This with its gaps filled from `other`, or None if that is another measurement."""
        if (self.shape, self.mean_us) != (other.shape, other.mean_us):
            return None
        gaps = {}
        for name, theirs in vars(other).items():
            ours = getattr(self, name)
            if ours is None:
                gaps[name] = theirs
            elif theirs is not None and theirs != ours and name != "added":
                return None
        return replace(self, **gaps)

    def to_json(self) -> dict[str, Any]:
        record = asdict(self)
        del record["shape"], record["board"]
        if self.is_of_gemm:
            return (self.shape.to_json() if self.shape else dict.fromkeys("mnk")) | record
        size = self.shape.to_json() if self.shape else {"params": None}
        return {"board": self.board} | size | record

    @classmethod
    def from_json(cls, record: dict[str, Any], is_of_gemm: bool = True) -> "Measurement":
        """Reads a record. Raises ValueError for a field that is missing or of the wrong kind."""
        for name, kinds in _KINDS.items():
            value = record.get(name)
            if type(value) not in kinds or (float in kinds and not 0 <= (value or 0) < MAX_US):
                raise ValueError(f"bad {name}")
        size = [record[name] for name in "mnk" if record.get(name) is not None]
        if len(size) not in (0, 3) or not record["mean_us"]:
            raise ValueError("no shape or no time")
        values: dict[str, Any] = {each.name: record.get(each.name) for each in fields(cls)}
        values["shape"], values["board"] = GEMM.size(*size) if size else None, GEMM.board
        match record:
            case {"board": str(board), "params": dict() | None as params} if not is_of_gemm:
                if any(
                    type(value) not in (int, float, bool, str) for value in (params or {}).values()
                ):
                    raise ValueError("bad params")
                values["shape"] = None if params is None else _size_of(params, board)
                values["board"] = board
            case _ if not is_of_gemm:
                raise ValueError("no board")
        match values["kernel"]:
            case {"variant": str(variant), "params": dict(params), "id": str(identifier)}:
                values["kernel"] = MeasuredKernel(variant, params, identifier)
            case other if other is not None:
                raise ValueError("bad kernel")
        return cls(**values)


def _size_of(params: dict[str, Any], board: str) -> Size:
    if (op := op_of_board(board)) and params.get("op") == op.name:
        return op.size.of({key: value for key, value in params.items() if key != "op"})
    return Size(params)


_KINDS: dict[str, tuple[type, ...]] = {
    "mean_us": (int, float),
    **dict.fromkeys(("err_us", "best_us", "worst_us"), (int, float, type(None))),
    **dict.fromkeys(("m", "n", "k", "runs"), (int, type(None))),
    **dict.fromkeys(("mode", "source", "device"), (str,)),
    **dict.fromkeys(("file_hash", "added"), (str, type(None))),
}


def device_name(name: str) -> str:
    """One spelling for `AMD Instinct MI355X` and `mi355x`."""
    instinct = re.fullmatch(r"(?:AMD )?(?:Instinct )?(MI\d+\w*)", name.strip(), re.IGNORECASE)
    return instinct[1].upper() if instinct else name.strip()


def attribute(
    measurements: Iterable[Measurement], text: str, kernels: Mapping[OpSize, Identity]
) -> list[Measurement]:
    """Tie measurements to the text of the file that ran, and to the kernels that it declares."""
    file_hash = hashlib.sha256(text.encode()).hexdigest()[:12]
    known: dict[Size | None, MeasuredKernel] = {
        shape: MeasuredKernel(kernel.variant, dict(kernel.params), kernel.id)
        for shape, kernel in kernels.items()
    }
    return [
        replace(each, file_hash=file_hash, kernel=known.get(each.shape)) for each in measurements
    ]


def best(measurements: Iterable[Measurement]) -> list[Measurement]:
    """The fastest for each board, case and device. A secret run's score stands apart."""
    fastest: dict[tuple[object, ...], Measurement] = {}
    for each in sorted(measurements, key=lambda each: each.mean_us):
        fastest.setdefault((each.board, each.shape, each.device, each.mode == "secret"), each)
    return list(fastest.values())
