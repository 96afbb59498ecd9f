"""Fills the bundle's template from the one table of plans, then formats and lints the result."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from mxfp4_bundle.base.errors import BundleError, InputError
from mxfp4_bundle.bundle.config import TARGETS, Config
from mxfp4_bundle.bundle.cpp import struct_fields
from mxfp4_bundle.bundle.identity import digest, identity_comment
from mxfp4_bundle.bundle.plan import Plan, Sources
from mxfp4_bundle.bundle.python import check_bundle, inlined_modules, merge_imports, string_literal
from mxfp4_bundle.bundle.variants import Catalog
from mxfp4_bundle.leaderboard import lint
from mxfp4_bundle.ops.registry import GEMM

_EMITTED = "mxfp4_bundle.emitted"
_LINE_LENGTH = 88  # black's default, so that running black on a bundle changes nothing
# In C++, indentation, and a comment that cannot be part of a string, a macro or another comment.
_FOR_READERS = re.compile(r'(?:^ *|  )//(?:(?!\*/)[^"\\\n])*$|(?<!\\\n)^ +', re.MULTILINE)


def render(config: Config, target: str = "leaderboard") -> str:
    """The finished file. For the leaderboard, raises BundleError if it would be refused."""
    import black

    for is_terse in (False, True):
        bundle = _Bundle(config, target, is_terse)
        text = black.format_str(bundle.text, mode=black.Mode(line_length=_LINE_LENGTH))
        if target != "leaderboard":
            return text
        _refuse(bundle.banned_words())
        violations = lint.lint_text(text, "the rendered submission")
        if not any(each.rule == "payload" for each in violations):
            break
    _refuse(violations)
    return text


def render_draft(config: Config, target: str = "leaderboard") -> str:
    """The same program, neither formatted nor linted: enough to compile and run a candidate."""
    return _Bundle(config, target).text


def _refuse(violations: Iterable[lint.Violation]) -> None:
    errors = (f"{v.where}: {v.message}" for v in violations if v.severity == "error")
    if message := "\n".join(dict.fromkeys(errors)):
        raise BundleError(message)


class _Unit(NamedTuple):
    """One C++ source, for the plans that share their compiler flags."""

    variable: str
    name: str
    literal: str
    flags: list[str]


def _units(
    catalog: Catalog, plans: list[Plan], values: dict[str, Any], is_terse: bool
) -> list[_Unit]:
    units: list[_Unit] = []
    for flags in dict.fromkeys(plan.flags for plan in plans if plan.hip_lines):
        own = [plan for plan in plans if plan.hip_lines and plan.flags == flags]
        source = Sources(catalog.project, own).cpp
        for op in values["ops"] if values["library"] and not units else ():
            for name in op.library_sources:
                source.include(name, own[0].variant.where)
        parts = {"plans": own, "kernels": source.text, "contents": source.contents}
        text = f"\n{catalog.templates.render('dispatch.hip.j2', values | parts).rstrip()}\n"
        text = _FOR_READERS.sub("", text) if is_terse else text
        variable = f"HIP_SOURCE_{len(units) + 1}" if units else "HIP_SOURCE"
        units.append(
            _Unit(variable, f"mxfp4_{digest(text, flags)}", string_literal(text), list(flags))
        )
    return units


class _Bundle:
    def __init__(self, config: Config, target: str, is_terse: bool = False) -> None:
        if target not in TARGETS:
            raise InputError(f"the target must be {' or '.join(TARGETS)}, not {target!r}")
        catalog, is_library = config.catalog, target == "library"
        ops = list(dict.fromkeys([GEMM] * is_library + config.ops))
        if len(ops) > 1 and not is_library:
            names = " and ".join(op.name for op in ops)
            raise InputError(
                f"{config.path}: a submission has one op, so {names} need `target: library`"
            )
        for entry in () if is_library else config.entries:
            shape = entry.shape
            for name in shape.written(shape.batch).keys() & shape.defaults().keys() - {
                *shape.hints
            }:
                cause = f"{name} other than {shape.defaults()[name]} needs `target: library`"
                raise InputError(f"{config.path}:{entry.line}: {cause}")
        self.plans = [Plan.for_choice(entry.choice) for entry in config.entries]
        for op in ops if config.fallback != "error" else ():
            *first, last = op.fallbacks.get(config.fallback, op.fallbacks["generic"])
            self.plans += [Plan.rendered(catalog.variant(name), None) for name in first]
            self.plans.append(Plan.for_fallback(catalog.variant(last)))
        self.sources = Sources(catalog.project, self.plans)
        values: dict[str, Any] = {"library": is_library, "ops": ops, "plans": self.plans}
        units = _units(catalog, self.plans, values, is_terse)
        entry_points = [f"{op.package}.{'library' if is_library else 'submission'}" for op in ops]
        roots = [f"{_EMITTED}.{target}_hip"] * bool(units) + entry_points
        frame = inlined_modules(roots, {f"{_EMITTED}.target": f"{_EMITTED}.{target}"})
        python = [*frame, *self.sources.python]
        identities = [identity_comment(each.choice, target, each.calls) for each in config.entries]
        entries = (each for each in frame if each.file[:-3].replace("/", ".") in entry_points)
        values |= {
            "leaderboard": config.leaderboard,
            "gpu": config.gpu,
            "docstring": "\n\n".join(each.docstring for each in entries),
            "identities": identities,
            "imports": merge_imports(each for source in python for each in source.imports),
            "python_sources": python,
            "units": units,
            "problem_fields": {
                op.name: struct_fields(catalog.project, op.header, is_library) for op in ops
            },
            "bundle_hash": digest(
                units, identities, config.fallback, [each.body for each in python]
            ),
        }
        self.text = catalog.templates.render("bundle.py.j2", values)
        check_bundle(self.text, "the output of templates/bundle.py.j2", self.sources.python)

    def banned_words(self) -> Iterable[lint.Violation]:
        """Where the author wrote the word, rather than where it lands in the bundle."""
        for file, text in self.sources.files.items():
            yield from lint.banned_words(text, file)
        for plan in self.plans:
            for line in plan.hip_lines + plan.python_lines:
                yield from lint.banned_words(line.text, line.file, line.number)
