"""Python that goes into a bundle: kernels' own files, variants' expressions, embedded text."""

import ast
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.bundle.variants.templating import Line

_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class PythonSource:
    """A file under kernels/, or a module of ours, taken apart to be inlined."""

    file: str
    docstring: str
    imports: tuple[str, ...]
    body: str
    definitions: tuple[tuple[str, int], ...]  # top-level names, each with its line

    @classmethod
    def read(cls, file: str, text: str) -> "PythonSource":
        tree = _parse(text, file)
        lines = text.split("\n")
        imports: list[str] = []
        docstring = ast.get_docstring(tree)
        for statement in tree.body:
            first, last = statement.lineno - 1, statement.end_lineno or statement.lineno
            if isinstance(statement, ast.ImportFrom) and statement.level:
                cause = "a bundle is one file, so list the other file in `sources` instead"
                raise InputError(f"{file}:{statement.lineno}: relative import: {cause}")
            rest = lines[last - 1].encode()[statement.end_col_offset :].strip()
            if statement.col_offset or rest.startswith(b";"):
                continue  # it shares its line with another statement
            if isinstance(statement, ast.Import | ast.ImportFrom):
                imports.append(ast.unparse(statement))
            elif docstring is None or statement is not tree.body[0]:
                continue
            lines[first:last] = [""] * (last - first)
        comment = [f"# {line}".rstrip() for line in f"{file}: {docstring or ''}".splitlines()]
        body = "\n".join(comment).rstrip(":") + "\n\n" + "\n".join(lines).strip("\n")
        return cls(file, docstring or "", tuple(imports), body, tuple(_definitions(tree)))


def inlined_modules(roots: Iterable[str], replaced: Mapping[str, str]) -> list[PythonSource]:
    """Modules of this project, each after those that it imports from it."""
    found: dict[str, PythonSource] = {}

    def inline(module: str) -> None:
        if (module := replaced.get(module, module)) not in found:
            file = module.replace(".", "/") + ".py"
            source = PythonSource.read(file, (_PACKAGE.parent / file).read_text("utf-8"))
            own = [each for each in source.imports if each.startswith(f"from {_PACKAGE.name}.")]
            for statement in own:
                inline(statement.split()[1])
            found[module] = replace(source, imports=tuple(set(source.imports).difference(own)))

    for root in roots:
        inline(root)
    return list(found.values())


def merge_imports(statements: Iterable[str]) -> str:
    """Each import once: __future__, then the standard library, then the rest."""
    groups: list[list[str]] = [[], [], []]
    taken: dict[str, set[str]] = {}  # the names from each module
    for head, _, names in (each.rpartition("import ") for each in statements):
        taken.setdefault(head, set()).update(names.split(", "))
    merged = [f"import {name}" for name in taken.pop("", ())]
    merged += [f"{head}import *" for head, names in taken.items() if "*" in names]
    merged += [
        f"{head}import {', '.join(sorted(names - {'*'}))}"
        for head, names in taken.items()
        if names - {"*"}
    ]
    for statement in sorted(merged, key=lambda text: (text.startswith("from"), text)):
        package = statement.split()[1].split(".")[0].rstrip(",")
        group = 0 if package == "__future__" else 1 if package in sys.stdlib_module_names else 2
        groups[group].append(statement)
    return "\n\n".join("\n".join(group) for group in groups if group)


def expression(lines: Sequence[Line]) -> str:
    """A variant's python block on one line."""
    try:
        tree = ast.parse("(" + "\n".join(line.text for line in lines) + "\n)", mode="eval")
    except SyntaxError as error:
        line = lines[min(error.lineno or 1, len(lines)) - 1]
        cause = f"the python block must be one expression: {error.msg}"
        raise InputError(f"{line.file}:{line.number}: {cause}") from None
    return ast.unparse(tree)


def string_literal(text: str) -> str:
    """A triple-quoted literal for text that ends in a newline; raw unless its quotes forbid."""
    if '"""' not in text:
        return f'r"""{text}"""'
    return '"""' + text.replace("\\", "\\\\").replace('"""', r"\"\"\"") + '"""'


def check_bundle(text: str, name: str, sources: Iterable[PythonSource]) -> None:
    """Refuse a file that is not Python, or in which one part would replace another's name."""
    everywhere = Counter(defined for defined, _ in _definitions(_parse(text, name)))
    for source in sources:
        own = Counter(defined for defined, _ in source.definitions)
        for defined, line in source.definitions:
            if everywhere[defined] > own[defined]:
                cause = f"another part of the bundle also defines {defined}; rename it"
                raise InputError(f"{source.file}:{line}: {cause}")


def _parse(text: str, file: str) -> ast.Module:
    try:
        return ast.parse(text, file)
    except SyntaxError as error:
        raise InputError(f"{file}:{error.lineno}: not valid Python: {error.msg}") from None


def _definitions(tree: ast.Module) -> Iterable[tuple[str, int]]:
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name, statement.lineno
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            for node in (node for target in targets for node in ast.walk(target)):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    yield node.id, node.lineno
