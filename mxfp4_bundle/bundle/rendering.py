"""Fills the target's template from the one table of plans, then formats and lints the result."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from mxfp4_bundle.base.errors import BundleError, InputError
from mxfp4_bundle.bundle.config import TARGETS, Config
from mxfp4_bundle.bundle.identity import digest, identity_comment
from mxfp4_bundle.bundle.plan import Plan, Sources
from mxfp4_bundle.bundle.python import check_bundle, merge_imports, string_literal
from mxfp4_bundle.bundle.variants import GENERIC, Catalog
from mxfp4_bundle.leaderboard import lint
from mxfp4_bundle.problems.mxfp4.shape import MAX_DIMENSION, MAX_TENSOR_BYTES

_STOCK, _CONVERTER = "aiter_stock", "as_bf16.hip"
_LINE_LENGTH = 88  # black's default, so that running black on a bundle changes nothing


def render(config: Config, target: str = "leaderboard") -> str:
    """The finished file. For the leaderboard, raises BundleError if it would be refused."""
    import black

    bundle = _Bundle(config, target)
    text = black.format_str(bundle.text, mode=black.Mode(line_length=_LINE_LENGTH))
    if target == "leaderboard":
        _refuse(bundle.banned_words())
        _refuse(lint.lint_text(text, "the rendered submission"))
    return text


def render_draft(config: Config, target: str = "leaderboard") -> str:
    """The same program, neither formatted nor linted: enough to compile and run a candidate."""
    return _Bundle(config, target).text


def _refuse(problems: Iterable[lint.Problem]) -> None:
    errors = (f"{p.where}: {p.message}" for p in problems if p.severity == "error")
    if message := "\n".join(dict.fromkeys(errors)):
        raise BundleError(message)


class _Unit(NamedTuple):
    """One C++ source, for the plans that share their compiler flags."""

    variable: str
    name: str
    literal: str
    flags: list[str]


def _units(catalog: Catalog, plans: list[Plan], values: dict[str, Any]) -> list[_Unit]:
    units: list[_Unit] = []
    for flags in dict.fromkeys(plan.flags for plan in plans if plan.hip_lines):
        own = [plan for plan in plans if plan.hip_lines and plan.flags == flags]
        source = Sources(catalog.project, own).cpp
        if values["library"] and not units:
            source.include(_CONVERTER, own[0].variant.where)
        parts = {"plans": own, "kernels": source.text, "contents": source.contents}
        text = f"\n{catalog.templates.render('dispatch.hip.j2', values | parts).rstrip()}\n"
        variable = f"HIP_SOURCE_{len(units) + 1}" if units else "HIP_SOURCE"
        units.append(
            _Unit(variable, f"mxfp4_{digest(text, flags)}", string_literal(text), list(flags))
        )
    return units


class _Bundle:
    def __init__(self, config: Config, target: str) -> None:
        if target not in TARGETS:
            raise InputError(f"the target must be {' or '.join(TARGETS)}, not {target!r}")
        catalog = config.catalog
        listed = [Plan.for_choice(entry.choice) for entry in config.entries]
        # aiter gets some shapes wrong, so its fallback needs the generic one too.
        generic = (
            Plan.for_fallback(catalog.variant(GENERIC)) if config.fallback != "error" else None
        )
        stock = Plan.rendered(catalog.variant(_STOCK), None) if config.fallback == "aiter" else None
        self.plans = [*listed, *filter(None, (stock, generic))]
        self.sources = Sources(catalog.project, self.plans)
        python = self.sources.python
        values: dict[str, Any] = {
            "library": target == "library",
            "leaderboard": config.leaderboard,
            "gpu": config.gpu,
            "fallback": config.fallback,
            "plans": listed,
            "generic": generic,
            "stock": stock,
        }
        units = _units(catalog, self.plans, values)
        identities = [
            identity_comment(entry.choice, target, entry.calls) for entry in config.entries
        ]
        imports = [statement for source in python for statement in source.imports]
        values |= {
            "identities": identities,
            "imports": lambda *own: merge_imports([*own, *imports]),
            "python_sources": python,
            "units": units,
            "bundle_hash": digest(units, identities, config.fallback, self.sources.files),
            "max_dimension": MAX_DIMENSION,
            "max_tensor_bytes": MAX_TENSOR_BYTES,
        }
        self.text = catalog.templates.render(TARGETS[target], values)
        check_bundle(self.text, f"the output of templates/{TARGETS[target]}", python)

    def banned_words(self) -> Iterable[lint.Problem]:
        """Where the author wrote the word, rather than where it lands in the bundle."""
        for file, text in self.sources.files.items():
            yield from lint.banned_words(text, file)
        for plan in self.plans:
            for line in plan.hip_lines + plan.python_lines:
                yield from lint.banned_words(line.text, line.file, line.number)
