"""What one row of the dispatch table runs, and the files that it pulls in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import Project
from mxfp4_bundle.bundle.cpp import CppSource, find_kernel, marked
from mxfp4_bundle.bundle.python import PythonSource, expression
from mxfp4_bundle.bundle.variants import Choice, Variant
from mxfp4_bundle.bundle.variants.templating import Line

_HIP_FLAGS = ("-O3",)


@dataclass(frozen=True)
class Plan:
    variant: Variant
    choice: Choice | None  # none for the fallback, which has no shape
    hip_lines: list[Line]
    python_lines: list[Line]

    @classmethod
    def for_choice(cls, choice: Choice) -> "Plan":
        return cls.rendered(choice.variant, choice)

    @classmethod
    def for_fallback(cls, variant: Variant) -> "Plan":
        needs_shape = variant.params or variant.derived or variant.conditions
        if needs_shape or variant.needs or variant.workspace or variant.counters:
            raise InputError(
                f"{variant.where}: as the fallback, {variant.name} serves every shape, so it can "
                "have no params, derived values, conditions, workspace or counters"
            )
        return cls.rendered(variant, None)

    @classmethod
    def rendered(cls, variant: Variant, choice: Choice | None) -> "Plan":
        values = choice.values if choice else {}
        plan = cls(variant, choice, variant.body("hip", values), variant.body("python", values))
        if variant.kind == "hip" and not plan.hip_lines:
            raise InputError(f"{variant.where}: the variant has no body to launch its kernel")
        if variant.kind != "hip" and not plan.python_lines:
            cause = f"a variant of kind {variant.kind} needs a {{% block python %}}"
            raise InputError(f"{variant.where}: {cause}")
        return plan

    @property
    def flags(self) -> tuple[str, ...]:
        """The HIP compiler's flags, checked because torch hands them to a shell."""
        words = list(_HIP_FLAGS)
        for flag in self.variant.flags:
            text = flag.interpolate(self.choice.values if self.choice else {})
            if not re.fullmatch(r"(-[\w=+.,:/ -]{1,400})?", text, re.ASCII):
                cause = f"a flag starts with `-`, and holds no shell syntax: {text[:60]!r}"
                raise InputError(f"{flag.where}: {cause}")
            words += text.split()
        return tuple(words)

    def hip(self, indent: int) -> str:
        """The statements of its C++ case."""
        return marked(self.hip_lines, " " * indent)

    @property
    def python(self) -> str:
        """The expression that gives its output; empty if HIP does all the work."""
        return expression(self.python_lines) if self.python_lines else ""


class Sources:
    """The files under kernels/ that some plans need, each once, in order of first use."""

    def __init__(self, project: Project, plans: Iterable[Plan]) -> None:
        self.cpp = CppSource(project)
        self._python: dict[str, str] = {}
        # A variant's C++ stays out of the bundle unless one of its plans has a case.
        needs_hip: dict[Variant, bool] = {}
        for plan in plans:
            needs_hip[plan.variant] = needs_hip.get(plan.variant) or bool(plan.hip_lines)
        for variant, has_case in needs_hip.items():
            if has_case:
                self.cpp.include(variant.op.header, variant.where)
            for name, where in variant.sources.items():
                if name.endswith(".py"):
                    self._python.setdefault(*find_kernel(project, name, where))
                elif has_case:
                    self.cpp.include(name, where)

    @property
    def files(self) -> dict[str, str]:
        return self.cpp.files | self._python

    @property
    def python(self) -> list[PythonSource]:
        return [PythonSource.read(file, text) for file, text in self._python.items()]
