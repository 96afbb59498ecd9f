"""Reports what goes wrong on the host side, at lines of the submission."""

import os
import re
import traceback
from pathlib import Path

from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.codeobject.source_map import Frame, SourceNames
from mxfp4_bundle.fake_rocm.gpu import Gpu
from mxfp4_bundle.fake_rocm.hip.lines import LineMatcher
from mxfp4_bundle.fake_rocm.hip.units import BuildFailure
from mxfp4_bundle.toolchain.device import SOURCE_NAME

MAX_DIAGNOSTICS = 6000  # characters


class Reporter:
    def __init__(self, gpu: Gpu, submission: Path) -> None:
        self._gpu = gpu
        self._submission = submission.resolve()
        self._name = submission.name
        self._text = submission.read_text(encoding="utf-8", errors="replace")

    def report(self, kind: str, message: str) -> None:
        self._gpu.report(kind, message, self._running_line())

    def failed_build(self, failure: BuildFailure) -> str:
        """Report it now, since many files swallow the error. Returns the diagnostics."""
        names = self._source_names(failure.source, failure.name)
        place = re.compile(rf"(?:\./)?{re.escape(SOURCE_NAME)}:(\d+)")
        text = place.sub(lambda at: str(names(Frame(SOURCE_NAME, int(at[1])))), failure.diagnostics)
        first = re.search(r"^([^\s:]+:\d+)(?::\d+)?: (?:fatal )?error", text, re.M)
        where = first[1] if first else self._running_line()
        # Warnings can fill pages before the first error.
        summary = text[first.start() if first and not failure.is_unjudged else 0 :][
            :MAX_DIAGNOSTICS
        ]
        if failure.is_unjudged:
            self._gpu.report("unsupported", summary, where)
        else:
            self._gpu.report("crash", f"the build failed:\n{summary}", where, severity="warning")
        return text

    def name_lines(self, code: CodeObject, name: str = SOURCE_NAME) -> CodeObject:
        """Make `code.frames` name the submission's lines, or else those of the file `name`."""
        if (source := code.path.with_name(SOURCE_NAME)).is_file():
            text = source.read_text(encoding="utf-8", errors="replace")
            code.source_names = self._source_names(text, name)
        return code

    def _source_names(self, compiled: str, name: str) -> SourceNames:
        matcher = LineMatcher(self._text, compiled)

        def rename(frame: Frame) -> Frame:
            if frame.file != SOURCE_NAME:
                return frame
            line = matcher.python_line(frame.line)
            return Frame(self._name, line) if line else Frame(name, frame.line)

        return rename

    def _running_line(self) -> str:
        for frame, line in traceback.walk_stack(None):
            if os.path.realpath(frame.f_code.co_filename) == str(self._submission):
                return f"{self._name}:{line}"
        return ""
