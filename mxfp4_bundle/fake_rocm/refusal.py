"""Stops a submission at something that is not modelled."""

import traceback
from pathlib import Path
from typing import NoReturn

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.fake_rocm.gpu import Gpu


class Refusal:
    def __init__(self, gpu: Gpu, submission: Path) -> None:
        self._gpu = gpu
        self._submission = submission

    def __call__(self, reason: str) -> NoReturn:
        """Reported as well as raised: a file that catches it takes a path the runner would not."""
        self._gpu.report("unsupported", reason, self.running_line())
        raise UnjudgedError(reason)

    def running_line(self) -> str:
        for frame, line in traceback.walk_stack(None):
            if frame.f_code.co_filename == str(self._submission):
                return f"{self._submission.name}:{line}"
        return ""
