"""What a host object holds in place of a fat binary."""

import base64
import json
from dataclasses import asdict, dataclass, field

MARK = b"MXFP4-BUNDLE-NOTE"


@dataclass(frozen=True)
class Note:
    """With neither a folder nor code, the file was built for other GPUs only."""

    name: str
    architectures: list[str]
    # Where in the cache its device code will be, so that the two passes can run at the same time.
    folder: str = ""
    # A file that the user keeps outlives the cache, so it holds the code itself.
    code: bytes = b""
    shared_arrays: list[list[int]] = field(default_factory=list)  # an address, and its part of LDS
    is_relocatable: bool = False  # the code is bitcode, to be linked with that of other files

    def to_bytes(self) -> bytes:
        fields = asdict(self) | {"code": base64.b64encode(self.code).decode()}
        return MARK + json.dumps(fields).encode() + b"\0"

    @classmethod
    def from_bytes(cls, data: bytes) -> "Note":
        fields = json.loads(data.removeprefix(MARK))
        return cls(**fields | {"code": base64.b64decode(fields["code"])})
