"""The operations, and how a text names one of them and its sizes."""

from typing import Any

from mxfp4_bundle.base.document import unknown
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.ops.gemm.op import Gemm
from mxfp4_bundle.ops.gemm.shape import values_in
from mxfp4_bundle.ops.moe.op import Moe
from mxfp4_bundle.ops.op import Op
from mxfp4_bundle.problems.size import parse_pairs

GEMM = Gemm()  # what is meant where no op is named
OPS: dict[str, Op] = {op.name: op for op in (GEMM, Moe())}


def op_named(name: object) -> Op:
    if (op := OPS.get(str(name).lower())) is None:
        raise InputError(unknown("op", str(name), OPS))
    return op


def op_of_board(board: str) -> Op | None:
    return next((op for op in OPS.values() if op.board == board.lower()), None)


def read_values(text: str) -> tuple[Op, dict[str, Any]]:
    """The op and sizes in `4x2880x512`, or in `key=value` pairs. The batch may be a range."""
    if "=" not in text:
        return GEMM, values_in(text)
    values = {key.lower(): value for key, value in parse_pairs(text).items()}
    return op_named(values.pop("op", GEMM.name)), values
