"""A build that failed, and how a child process tells of one."""

import json
import os
import re
from dataclasses import asdict, dataclass
from typing import IO

from mxfp4_bundle.codeobject.source_map import SOURCE_NAME

FAILURES_VARIABLE = "MXFP4_BUNDLE_FAILURES"  # a file with a line of JSON for each
MAIN_FILE = re.compile(rf"(?<![\w/.-])(?:\./)?{re.escape(SOURCE_NAME)}:")  # in diagnostics
# A symbol of ROCm's libraries or of torch's GPU half, which a real machine would have supplied.
ROCM_SYMBOL = re.compile(
    r"undefined (symbol: |reference to .)"
    r"(hip[a-z]*[A-Z]|roc[a-z]+_|roctx|hsa_|miopen|nccl|_ZNK?(2at|3c10)(4cuda|3hip))"
)


@dataclass
class BuildFailure(Exception):
    diagnostics: str
    is_unjudged: bool
    source: str = ""  # the text that the diagnostics' line numbers count in
    name: str = SOURCE_NAME

    @property
    def spelled(self) -> str:
        """The diagnostics, with the file's own name in them."""
        return MAIN_FILE.sub(lambda _: f"{self.name}:", self.diagnostics)

    def tell_parent(self) -> None:
        if os.path.exists(log := os.environ.get(FAILURES_VARIABLE, "")):
            with open(log, "ab", buffering=0) as stream:  # one write cannot mix with another's
                stream.write(json.dumps(asdict(self)).encode() + b"\n")

    @classmethod
    def read(cls, stream: IO[str]) -> list["BuildFailure"]:
        return [cls(**json.loads(line)) for line in stream.readlines()]
