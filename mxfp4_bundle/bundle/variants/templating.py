"""Sandboxed Jinja whose errors, and whose output lines, point at the author's file and line."""

import functools
import inspect
import math
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jinja2
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.sandbox import SandboxedEnvironment

from mxfp4_bundle.base.errors import BundleError, InputError
from mxfp4_bundle.base.files import Project, read_text
from mxfp4_bundle.base.numbers import ceil_div, round_up

HELPERS: dict[str, Any] = {"ceil_div": ceil_div, "round_up": round_up, "min": min, "max": max}
MAX_RENDERED_CHARACTERS = 16_000_000
MAX_LOOP_STEPS = 2_000_000  # calls and steps of `range`, in one rendering
_OPERATORS = "; expressions are written as in Python, with `and`, `or`, `not` and `==`"
# No file that we read holds a NUL, so one can frame a line's origin while a template renders.
_ORIGIN = re.compile("\0([^\0]*):([0-9]+)\0")
_steps = ContextVar("steps", default=0)


class ArithmeticFault(InputError):
    """An expression has no value for these numbers, though it may for others."""


@dataclass(frozen=True)
class Line:
    """A rendered line and the template line that it came from."""

    text: str
    file: str
    number: int


@dataclass(frozen=True)
class Expression:
    """A Jinja expression from a variant's front matter."""

    source: str
    where: str

    @functools.cached_property
    def names(self) -> set[str]:
        """Every name that it may use."""
        return set(re.findall(r"[A-Za-z_]\w*", self.source))

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """A search asks again and again, with other values for names that this does not use."""
        used = {name: values[name] for name in self.names if name in values}
        if (key := repr(used)) not in self._results:
            with self._explained():
                result = _compile_expression(self.source)(used)
                str(result)  # an undefined name raises only when it is used
            self._results[key] = result
        return self._results[key]

    @functools.cached_property
    def _results(self) -> dict[str, Any]:
        return {}

    def over(
        self,
        values: Mapping[str, Any],
        names: Sequence[str] = (),
        points: Iterable[Sequence[Any]] = [()],
    ) -> list[float]:
        """Its value with `names` set to each point, or infinity where it has none."""
        found: list[float] = []
        with self._explained():
            _compile_expression(self.source)
            # One rendering for all the points is many times faster than one for each.
            targets = "".join(f"{name}, " for name in names)
            loop = _compile_text(
                f"{{% for ({targets}) in _points %}}{{{{ _note({self.source}) }}}}{{% endfor %}}"
            )
            left = iter(points)
            while True:
                try:
                    loop.render(values, _points=left, _note=found.append)
                    return [float(each or math.inf) for each in found]
                except ArithmeticError:
                    found.append(math.inf)

    def interpolate(self, values: Mapping[str, Any]) -> str:
        """Read the source as words with `{{ }}` in them."""
        with self._explained():
            return " ".join(_joined(_compile_text(self.source).generate(values)).split())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        _steps.set(0)
        try:
            yield
        except Exception as error:  # whatever the author's expression raises
            kind = ArithmeticFault if isinstance(error, ArithmeticError) else InputError
            hint = _OPERATORS if isinstance(error, jinja2.TemplateSyntaxError) else ""
            raise kind(f"{self.where}: cannot evaluate `{self.source}`: {error}{hint}") from None


@dataclass(frozen=True)
class Formula(Expression):
    """The bare name of one of an op's Python functions, which gets the values that it names."""

    function: Callable[..., Any]

    @functools.cached_property
    def names(self) -> set[str]:
        return set(inspect.signature(self.function).parameters)

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        with self._explained():
            return self.function(**{name: values[name] for name in self.names})

    def over(
        self,
        values: Mapping[str, Any],
        names: Sequence[str] = (),
        points: Iterable[Sequence[Any]] = [()],
    ) -> list[float]:
        with self._explained():
            rest = {name: values[name] for name in self.names.difference(names)}
            return [
                self.function(**rest, **dict(zip(names, point, strict=True))) or math.inf
                for point in points
            ]


class Templates:
    """The files under a project's templates/."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._paths: set[str] = set()
        self._plain = _environment(loader=jinja2.FunctionLoader(self._load))
        self._traced = {
            "python": self._plain.overlay(extensions=[_Origins]),
            "hip": self._plain.overlay(extensions=[_Origins], finalize=_cpp_literal),
        }

    def render(self, name: str, values: Mapping[str, Any]) -> str:
        with self._explained(name):
            return _joined(self._plain.get_template(name).generate(values))

    def render_lines(
        self, name: str, values: Mapping[str, Any], language: str, block: str | None = None
    ) -> list[Line]:
        """The lines, other than blank ones, of a template or of one block, if it has that block."""
        with self._explained(name):
            template = self._traced[language].get_template(name)
            context = template.new_context(dict(values))
            try:
                text = _joined(template.root_render_func(context))  # runs each top-level `set`
                if block is not None:
                    text = (
                        _joined(context.blocks[block][0](context))
                        if block in context.blocks
                        else ""
                    )
            except Exception:
                template.environment.handle_exception()  # rewrites the traceback to template lines
        lines = []
        file, number = f"templates/{name}", 1
        for traced in text.split("\n"):
            if origin := _ORIGIN.search(traced):
                file, number = f"templates/{origin[1]}", int(origin[2])
            if line := _ORIGIN.sub("", traced).rstrip():
                lines.append(Line(line, file, number))
        return lines

    def _load(self, name: str) -> tuple[str, str, Callable[[], bool]] | None:
        path = self._project.find(f"templates/{name}")
        if path is None:
            return None
        self._paths.add(str(path))
        return read_text(path), str(path), lambda: True

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        _steps.set(0)
        try:
            yield
        except BundleError:
            raise
        except Exception as error:  # whatever the author's template raises
            frames = traceback.extract_tb(error.__traceback__)
            places = [f"{f.filename}:{f.lineno}" for f in frames if f.filename in self._paths]
            where = places[-1] if places else f"templates/{name}"
            missing = "no such template: " if isinstance(error, jinja2.TemplateNotFound) else ""
            raise InputError(f"{where}: {missing}{getattr(error, 'message', error)}") from None


class _Origins(Extension):
    """Tags a template's text with its line numbers, which branches and loops would shift."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            if token.type == "data":
                lines = enumerate(token.value.split("\n"), token.lineno)
                tagged = (f"\0{stream.name}:{n}\0{text}" if text else "" for n, text in lines)
                token = Token(token.lineno, token.type, "\n".join(tagged))
            yield token


def _cpp_literal(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _joined(parts: Iterable[str]) -> str:
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        _limit_size(size := size + len(part))
    return "".join(kept)


def _limit_size(size: int) -> None:
    if size > MAX_RENDERED_CHARACTERS:
        raise ValueError(f"it makes more than the limit of {MAX_RENDERED_CHARACTERS:,} characters")


class _Bounded(SandboxedEnvironment):
    """Jinja's sandbox, which also refuses a template that would run or grow without end."""

    intercepted_binops = frozenset(["+", "*", "**"])
    concat = staticmethod(_joined)

    def make_globals(self, own: Any) -> dict[str, Any]:
        """Jinja's chain of mappings is slow to copy, which each evaluation does."""
        return {**self.globals, **(own or {})}

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if type(left) is type(right) is int and operator != "**" and abs(left) < 2**64:
            return super().call_binop(context, operator, left, right)
        sizes = [len(each) for each in (left, right) if isinstance(each, str | list | tuple)]
        counts = [each for each in (left, right) if isinstance(each, int)]
        if sizes:
            _limit_size(sum(sizes) * max(counts if operator == "*" else [], default=1))
        elif len(counts) == 2 and operator != "+":
            _limit_size(100 * left.bit_length() * (right if operator == "**" else 1))
        return super().call_binop(context, operator, left, right)

    def call(self, context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = super().call(context, function, *args, **kwargs)
        _steps.set(steps := _steps.get() + (len(result) if isinstance(result, range) else 1))
        if steps > MAX_LOOP_STEPS:
            raise ValueError(f"it takes more than the limit of {MAX_LOOP_STEPS:,} steps")
        return result


def _environment(**options: Any) -> SandboxedEnvironment:
    environment = _Bounded(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )
    environment.globals.update(HELPERS)
    return environment


_FRONT_MATTER = _environment()
_compile_text = functools.cache(_FRONT_MATTER.from_string)


@functools.cache
def _compile_expression(source: str) -> Callable[..., Any]:
    return _FRONT_MATTER.compile_expression(source, undefined_to_none=False)
