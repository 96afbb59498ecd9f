"""How a call of the HIP runtime fails."""

from dataclasses import dataclass
from enum import IntEnum


class Status(IntEnum):
    """hipError_t"""

    SUCCESS = 0
    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    INVALID_CONFIGURATION = 9
    INVALID_SYMBOL = 13
    INVALID_DEVICE_FUNCTION = 98
    INVALID_IMAGE = 200
    NO_BINARY_FOR_GPU = 209
    FILE_NOT_FOUND = 301
    INVALID_HANDLE = 400
    NOT_FOUND = 500
    HOST_MEMORY_ALREADY_REGISTERED = 712
    HOST_MEMORY_NOT_REGISTERED = 713
    LAUNCH_FAILURE = 719
    NOT_SUPPORTED = 801


@dataclass
class HipError(Exception):
    """Ends a call with this status. A `finding` is reported too, as few callers check."""

    status: Status
    finding: str = ""
