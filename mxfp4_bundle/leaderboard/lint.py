"""The leaderboard's rules, checked on anyone's file without running it."""

import ast
import base64
import json
import re
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base.files import read_bytes
from mxfp4_bundle.ops.registry import GEMM

BANNED_WORD = "stream"
MAX_BYTES = 1_000_000
MAX_PAYLOAD_CHARACTERS = 65_535
HARNESS_PAYLOAD_CHARACTERS = 9_600
_MAX_REPEATS = 20
_ARCH_VARIABLE = "PYTORCH_ROCM_ARCH"
_DIRECTIVES = ("#!POPCORN", "//!POPCORN")


@dataclass(frozen=True)
class Violation:
    """A broken rule. With an `error` the file is refused or fails; with a `warning` it may be."""

    rule: str
    message: str
    file: str
    line: int | None = None
    severity: str = "error"

    @property
    def where(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"

    def __str__(self) -> str:
        return f"{self.where}: {self.severity}: {self.message} [{self.rule}]"


def lint_file(path: Path) -> list[Violation]:
    """Lint the exact bytes that the server would get."""
    data = read_bytes(path, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        return [_too_large(str(path))]
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return [Violation("encoding", "the file is not UTF-8", str(path), line)]
    return lint_text(text, str(path))


def lint_text(text: str, name: str = "submission.py") -> list[Violation]:
    if len(text.encode()) > MAX_BYTES:
        return [_too_large(name)]
    if not text.strip():
        return [Violation("empty", "the file is empty", name)]
    violations = [*_header(text, name), *banned_words(text, name), *_payload(text, name)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python's remarks on the file's escape sequences
        try:
            tree = ast.parse(text.removeprefix("\ufeff"))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            message = f"not valid Python: {getattr(error, 'msg', error) or 'nested too deeply'}"
            return [*violations, Violation("syntax", message, name, getattr(error, "lineno", None))]
        violations += [*_entry_point(tree, name), *_architecture(tree, name)]
        # kernelguard takes minutes on a file near the size limit, which is refused in any case.
        if not any(violation.rule == "payload" for violation in violations):
            violations += _kernelguard(text, name)
    return violations


def banned_words(text: str, name: str, first_line: int = 1) -> list[Violation]:
    """The first few lines that hold the banned letters."""
    violations = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), first_line):
        if (column := line.lower().find(BANNED_WORD)) >= 0:
            excerpt = line[max(0, column - 30) : column + 40].strip()
            message = f"the server refuses the letters `{BANNED_WORD}` anywhere: {excerpt!r}"
            if "hipStream_t" in line:
                message += "; launch on 0, or in a variant on `problem.queue`"
            violations.append(Violation("banned-word", message, name, number))
    return violations[:_MAX_REPEATS]


def _too_large(name: str) -> Violation:
    return Violation("size", f"the file is over the server's limit of {MAX_BYTES:,} bytes", name)


def _header(text: str, name: str) -> Iterator[Violation]:
    if text.startswith("\ufeff"):
        message = "a byte-order mark hides the header; save the file as UTF-8 without one"
        yield Violation("header", message, name, 1)
    seen = set()
    opening = True
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        opening = opening and line.startswith(("#", "//"))
        words = line.split()
        if not words or words[0] not in _DIRECTIVES:
            continue
        key = "".join(words[1:2]).lower()
        key = "gpu" if key == "gpus" else key
        if not opening:
            if key not in seen:
                message = "a directive counts only from column 0, in the opening run of comments"
                yield Violation("header", message, name, number)
        elif len(words) < 3:
            yield Violation("header", "the directive needs a key and a value", name, number)
        elif key not in ("leaderboard", "gpu"):
            message = f"unknown directive {key[:40]!r}; the keys are leaderboard and gpu"
            yield Violation("header", message, name, number)
        elif key in seen:
            yield Violation("header", f"the {key} directive is repeated", name, number)
        elif key == "leaderboard" and len(words) > 3:
            yield Violation("header", "the leaderboard's name must be one word", name, number)
        seen.add(key)
    for key, value in (("leaderboard", GEMM.board), ("gpu", "MI355X")):
        if key not in seen:
            message = f"with no `#!POPCORN {key} {value}` line, popcorn needs --{key}"
            yield Violation("header", message, name, 1, "warning")


def _payload(text: str, name: str) -> Iterator[Violation]:
    size = len(base64.b64encode(zlib.compress(json.dumps(text).encode())))
    room = MAX_PAYLOAD_CHARACTERS - HARNESS_PAYLOAD_CHARACTERS
    if size > room:
        message = (
            f"compressed and in base64 the file takes {size:,} characters; "
            f"the job's payload has room for about {room:,}"
        )
        yield Violation("payload", message, name)


def _entry_point(tree: ast.Module, name: str) -> Iterator[Violation]:
    for node in ast.walk(tree):
        spellings = (getattr(node, field, None) for field in ("name", "asname", "id", "value"))
        if any(spelling in ("custom_kernel", "*") for spelling in spellings):
            return
    yield Violation("entry-point", "the file never defines custom_kernel", name)


def _architecture(tree: ast.Module, name: str) -> Iterator[Violation]:
    builds, assignments = [], []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and _builds_device_code(node):
            builds.append(node)
        elif isinstance(node, ast.Assign | ast.Call) and _assigns_architecture(node):
            assignments.append(node.lineno)
    if not builds:
        return
    first = min(builds, key=lambda call: call.lineno)
    # Only outside a function does the order of lines say which comes first.
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    spans = [range(node.lineno, (node.end_lineno or 0) + 1) for node in functions]

    def deferred(line: int) -> bool:
        return any(line in span for span in spans)

    if not any(
        line < first.lineno or deferred(line) or deferred(first.lineno) for line in assignments
    ):
        message = (
            f'assign os.environ["{_ARCH_VARIABLE}"] = "gfx950" before this build (setdefault keeps '
            "the runner's value), or torch compiles for every GPU it knows and the job may time out"
        )
        yield Violation("rocm-arch", message, name, first.lineno, "warning")


def _called_name(call: ast.Call) -> str | None:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)


def _builds_device_code(call: ast.Call) -> bool:
    keywords = {keyword.arg for keyword in call.keywords}
    if _called_name(call) == "load_inline":
        return len(call.args) > 2 or bool(keywords & {"cuda_sources", None})
    return bool(keywords & {"cuda_sources", "extra_cuda_cflags"})


def _assigns_architecture(node: ast.Assign | ast.Call) -> bool:
    places: list[ast.AST]
    if isinstance(node, ast.Assign):
        places = [target for target in node.targets if isinstance(target, ast.Subscript)]
    else:
        places = [node] if _called_name(node) == "update" else []
    return any(_ARCH_VARIABLE in ast.dump(place) for place in places)


def _kernelguard(text: str, name: str) -> list[Violation]:
    import kernelguard

    try:
        # The structural hash only groups similar files; the verdict does not use it.
        result = kernelguard.analyze_code(text, compute_structural_hash=False)
    except RecursionError:
        return [
            Violation("kernelguard", "the code nests too deeply for the server's checker", name)
        ]
    if not result["should_filter"]:
        return []
    evidence = (f"{match['pattern']} ({match['evidence']})" for match in result["matched_patterns"])
    return [
        Violation("kernelguard", f"the server's checker rejects it: {'; '.join(evidence)}", name)
    ]
