"""Joins C++ files into one source, each inlined once, with `#line` marks back to the originals."""

import json
import posixpath
import re
import textwrap
from collections.abc import Iterable

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import Project, read_text
from mxfp4_bundle.bundle.variants.templating import Line

MAX_INCLUDE_DEPTH = 64

_CTYPES = {"int": "int", "uint32_t": "uint32", "bool": "bool", "float": "float"}
_CTYPES |= {"Queue": "void_p", "char*": "char_p"}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
# Comments and literals are matched too, so that a directive inside one is passed over.
_TOKEN = re.compile(
    r"""
    ^[ \t]*\#[ \t]*(?:
        include[ \t]*"(?P<include>[^"\n]*)"(?:[ \t]*//[^\n]*)?
      | (?P<once>pragma[ \t]+once\b)
      | ifndef[ \t]+(?P<guard>\w+)\s+\#[ \t]*define[ \t]+(?P=guard)[ \t]*$
      | (?P<branch>if)
      | (?P<end>endif)
    )
    | //(?:\\\n|[^\n])* | /\*.*?(?:\*/|\Z)
    | R"(?P<fence>[^\s()\\]{0,16})\(.*?\)(?P=fence)" | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])'
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


def line_mark(file: str, number: int) -> str:
    return f"#line {number} {json.dumps(file, ensure_ascii=False)}"


def marked(lines: Iterable[Line], indent: str) -> str:
    """Rendered lines, with a mark wherever they do not follow on from the last."""
    output: list[str] = []
    expected = None
    for line in lines:
        continued = bool(output) and output[-1].endswith("\\")
        if (line.file, line.number) != expected and not continued:
            output.append(line_mark(line.file, line.number))
        output.append(line.text if continued else indent + line.text)
        expected = line.file, line.number + 1
    return "\n".join(output)


def find_kernel(
    project: Project, name: str, where: str, folder: str = "kernels"
) -> tuple[str, str]:
    """The project-relative name and the text of a file beside `folder` or under kernels/."""
    for base in (folder, "kernels"):
        relative = posixpath.normpath(posixpath.join(base, name))
        inside = relative.startswith("kernels/") and relative.isprintable()
        if inside and (path := project.find(relative)):
            return relative, read_text(path).rstrip() + "\n"
    raise InputError(
        f"{where}: there is no {name[:100]!r} under kernels/ (system headers take <angle brackets>)"
    )


def struct_fields(project: Project, header: str, is_library: bool) -> str:
    """The fields of a header's `Problem`, each with the name of its type in ctypes."""
    file, text = find_kernel(project, header, "an op's header")
    found = re.search(r"struct Problem \{(.*?)\};", _COMMENT.sub("", text), re.DOTALL)
    kept = r"\1" if is_library else ""
    body = re.sub(
        r"#ifdef MXFP4_QUEUE(.*?)#endif", kept, found[1] if found else "?", flags=re.DOTALL
    )
    fields = []
    for declaration in filter(str.strip, body.split(";")):
        parts = re.fullmatch(r"\s*(?:const )?(\w+\*?) (\w+(?:, \w+)*)\s*", declaration)
        kind = parts and _CTYPES.get(parts[1], "void_p" * parts[1].endswith("*"))
        if not (parts and kind):
            raise InputError(f"{file}: Python cannot set `{declaration.strip()}` in `Problem`")
        fields += [f"{name}:{kind}" for name in parts[2].split(", ")]
    return " ".join(fields)


class CppSource:
    """A translation unit under construction."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.files: dict[str, str] = {}
        self._pieces: list[str] = []
        self._open: list[str] = []
        self._finished: list[str] = []

    @property
    def text(self) -> str:
        return "\n\n".join(self._pieces)

    @property
    def contents(self) -> dict[str, str]:
        """The files in the order of the text, each with the first sentence of its first comment."""
        return {file: _first_sentence(self.files[file]) for file in self._finished}

    def include(
        self, name: str, where: str, folder: str = "kernels", conditional: bool = False
    ) -> None:
        file, text = find_kernel(self.project, name, where, folder)
        if file in self._open:
            cycle = " -> ".join([*self._open[self._open.index(file) :], file])
            raise InputError(f"{where}: include cycle: {cycle}")
        if file in self.files:
            return
        if conditional:
            cause = "a file is inlined only once, so include it outside any #if"
            raise InputError(f"{where}: {file}: {cause}")
        if len(self._open) >= MAX_INCLUDE_DEPTH:
            raise InputError(f"{where}: includes nest deeper than the limit of {MAX_INCLUDE_DEPTH}")
        self.files[file] = text
        self._open.append(file)
        self._inline(file, text)
        self._finished.append(self._open.pop())

    def _inline(self, file: str, text: str) -> None:
        position = 0
        held: list[str] = []  # comments wait for the code after them, so that a file stays whole
        branches: list[bool] = []  # for each open #if, whether it is more than an include guard
        for token in _TOKEN.finditer(text):
            if token["guard"] or token["branch"]:
                branches.append(bool(token["branch"]))
            elif token["end"]:
                del branches[-1:]
            elif token["once"] or token["include"] is not None:
                held += _piece(file, text, position, token.start())
                if _COMMENT.sub("", text[position : token.start()]).strip():
                    self._pieces += held
                    held = []
                position = token.end()
                if not token["once"]:
                    where = f"{file}:{_line_at(text, token.start())}"
                    self.include(token["include"], where, posixpath.dirname(file), any(branches))
        self._pieces += held + _piece(file, text, position, len(text))


def _piece(file: str, text: str, start: int, end: int) -> list[str]:
    if not (piece := text[start:end].lstrip("\n")).strip():
        return []
    return [f"{line_mark(file, _line_at(text, end - len(piece)))}\n{piece.rstrip()}"]


def _first_sentence(text: str) -> str:
    opening = re.match(r"(?://.*\n)*", text)
    words = re.sub(r"^/+|[\\?]", "", opening[0] if opening else "", flags=re.MULTILINE).split()
    return textwrap.shorten(
        re.split(r"[.:;] ", " ".join(words))[0].rstrip("."), 68, placeholder=" ..."
    )


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
