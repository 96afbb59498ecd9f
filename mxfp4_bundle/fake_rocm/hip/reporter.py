"""Reports what goes wrong on the host side, at lines of the user's Python."""

import atexit
import linecache
import os
import re
import tempfile

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.base.locations import running_line, short_name, users_lines
from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.codeobject.source_map import SOURCE_NAME, Frame, SourceNames, as_written
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.hip.failures import FAILURES_VARIABLE, MAIN_FILE, BuildFailure
from mxfp4_bundle.fake_rocm.hip.lines import LineMatcher

MAX_DIAGNOSTICS = 6000  # characters


class Reporter:
    def __init__(self, gpu: EmulatedGpu) -> None:
        self._gpu = gpu
        # A file with no name leaves nothing behind, however this process ends.
        self._failures = tempfile.TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
        os.environ[FAILURES_VARIABLE] = f"/proc/{os.getpid()}/fd/{self._failures.fileno()}"
        atexit.register(self.childrens_failures)

    def childrens_failures(self) -> None:
        """Reports the builds that have failed in the processes that this one started.

        A program's plain failures are its own to judge, as it may only be trying something out.
        """
        for failure in BuildFailure.read(self._failures):
            if failure.is_unjudged or not self._gpu.runs_a_program:
                self.failed_build(failure)

    def report(self, kind: str, message: str) -> None:
        self._gpu.report(kind, message, running_line())

    def failed_build(self, failure: BuildFailure) -> tuple[str, Finding]:
        """Report it now, since many files swallow the error. Returns the diagnostics too."""
        names = _source_names(failure.source, failure.name)
        place = re.compile(rf"{MAIN_FILE.pattern}(\d+)")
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
        rename = _source_names(code.source, name)

        def names(frame: Frame) -> Frame:
            if frame.file == code.main_file:
                found = rename(frame._replace(file=SOURCE_NAME))
                if found.file != SOURCE_NAME:
                    return found
            return as_written(frame) if os.path.isabs(frame.file) else frame

        code.source_names = names if code.source else as_written
        return code


def _source_names(compiled: str, name: str) -> SourceNames:
    """The C++ is looked for in the Python files that are now running."""
    files = dict.fromkeys(file for file, _ in users_lines())
    matchers = {short_name(f): LineMatcher("".join(linecache.getlines(f)), compiled) for f in files}

    def rename(frame: Frame) -> Frame:
        for file, matcher in matchers.items():
            if line := matcher.python_line(frame.line):
                return Frame(file, line, frame.text)
        return frame._replace(file=short_name(name))

    return rename
