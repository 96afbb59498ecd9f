"""Reports what goes wrong on the host side, at lines of the user's Python."""

import linecache
import re

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.base.places import running_line, short_name, users_lines
from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.codeobject.source_map import SOURCE_NAME, Frame, SourceNames, as_written
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.hip.lines import LineMatcher
from mxfp4_bundle.fake_rocm.hip.units import BuildFailure

MAX_DIAGNOSTICS = 6000  # characters


class Reporter:
    def __init__(self, gpu: EmulatedGpu) -> None:
        self._gpu = gpu

    def report(self, kind: str, message: str) -> None:
        self._gpu.report(kind, message, running_line())

    def failed_build(self, failure: BuildFailure) -> tuple[str, Finding]:
        """Report it now, since many files swallow the error. Returns the diagnostics too."""
        names = _source_names(failure.source, failure.name)
        place = re.compile(rf"(?:\./)?{re.escape(SOURCE_NAME)}:(\d+)")
        text = place.sub(lambda at: str(names(Frame(SOURCE_NAME, int(at[1])))), failure.diagnostics)
        first = re.search(r"^([^\s:]+:\d+)(?::\d+)?: (?:fatal )?error", text, re.M)
        where = first[1] if first else running_line()
        # Warnings can fill pages before the first error.
        start = first.start() if first and not failure.is_unjudged else 0
        summary = text[start : start + MAX_DIAGNOSTICS]
        if failure.is_unjudged:
            finding = Finding("unsupported", summary, where=where)
        else:
            finding = Finding("crash", f"the build failed:\n{summary}", "warning", where)
        self._gpu.report(finding.kind, finding.message, where, finding.severity)
        return text, finding

    def name_lines(self, code: CodeObject, name: str = SOURCE_NAME) -> CodeObject:
        """Make `code.frames` name lines of the user's Python, or else those of the file `name`."""
        if code.source:
            code.source_names = _source_names(code.source, name)
        else:
            code.source_names = as_written
        return code


def _source_names(compiled: str, name: str) -> SourceNames:
    """The C++ is looked for in the Python files that are now running."""
    files = dict.fromkeys(file for file, _ in users_lines())
    matchers = {short_name(f): LineMatcher("".join(linecache.getlines(f)), compiled) for f in files}

    def rename(frame: Frame) -> Frame:
        if frame.file != SOURCE_NAME:
            return frame
        for file, matcher in matchers.items():
            if line := matcher.python_line(frame.line):
                return Frame(file, line, frame.text)
        return frame._replace(file=name)

    return rename
