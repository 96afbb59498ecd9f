"""A variant, and the search for parameters with which it fits a shape."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.document import unknown
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import Project
from mxfp4_bundle.base.numbers import ceil_div
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.bundle.variants.templating import ArithmeticFault, Expression, Line, Templates
from mxfp4_bundle.emitted.tensors import MAX_TENSOR_BYTES
from mxfp4_bundle.ops.op import Needs, Op, OpSize
from mxfp4_bundle.ops.registry import OPS

Value = int | bool | str

MAX_FIT_ATTEMPTS = 2_000
MAX_ESTIMATES = 20_000
MAX_PARAM = 2**31 - 1
COUNTER_BYTES = 4


def spell(value: Value) -> str:
    """A parameter's value as shapes.yaml writes it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Param:
    name: str
    default: Expression
    search: tuple[Value, ...] = ()
    doc: str = ""
    choices_only: bool = False

    def objection(self, value: Value, default: Value) -> str | None:
        """Why the parameter cannot take a value, if it cannot."""
        if isinstance(default, str) or self.choices_only:
            allowed = self.search or (default,)
            if spell(value) in map(spell, allowed) and type(value) is type(default):
                return None
            wanted = f"one of {', '.join(map(spell, allowed))}"
        elif isinstance(default, bool):
            if isinstance(value, bool):
                return None
            wanted = "true or false"
        else:
            if type(value) is int and (0 < value <= MAX_PARAM or value in (default, *self.search)):
                return None
            wanted = "a positive whole number below 2^31"
        return f"{self.name} must be {wanted}, not {spell(value)[:60]!r}"

    def nearest(self, default: Value) -> list[Value]:
        """The other values of the search list, those nearest to the default first."""
        others = [value for value in self.search if value != default]
        if type(default) is int:
            others.sort(key=lambda value: abs(int(value) - int(default)))
        return others


@dataclass(frozen=True)
class Condition:
    require: Expression
    reason: Expression


@dataclass(frozen=True)
class Rejection:
    """Parameters with which a variant does not fit, and why."""

    params: dict[str, Value]
    reason: str
    # The names on which the reason depends; None if it may depend on any.
    causes: set[str] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Choice:
    """A variant with all its parameters set, serving batches from `min_batch` up to the shape's."""

    variant: "Variant"
    shape: OpSize
    params: dict[str, Value] = field(hash=False)
    min_batch: int = 0  # left out, the shape's own

    def __post_init__(self) -> None:
        object.__setattr__(self, "min_batch", self.min_batch or self.shape.batch)

    def __str__(self) -> str:
        params = ", ".join(f"{name}={spell(value)}" for name, value in self.params.items())
        return f"{self.variant.name}({params})" if params else self.variant.name

    @property
    def span(self) -> Span:
        return Span(self.shape, self.min_batch)

    @property
    def label(self) -> str:
        return str(self.span)

    @property
    def values(self) -> dict[str, Any]:
        """All that the variant's expressions and body can name."""
        values = _shape_values(self.shape, self.min_batch) | self.params
        for name, expression in self.variant.derived.items():
            values[name] = expression.evaluate(values)
        return values

    @functools.cached_property
    def needs(self) -> Needs:
        variant, values = self.variant, self.values
        needs = variant.needs.evaluate(values) if variant.needs else Needs()
        return needs._replace(
            workspace=_count(variant.workspace, values) or needs.workspace,
            counters=_count(variant.counters, values) or needs.counters,
        )

    def estimated_us(self, batch: int) -> float:
        """The variant's own quick estimate of the time; infinite if it has none."""
        estimate = self.variant.estimate
        return estimate.over(self.values | self.shape.at(batch).values)[0] if estimate else math.inf

    @property
    def preference(self) -> float:
        expression = self.variant.preference
        if expression is None:
            return 0
        value = expression.evaluate({"library": self.variant.is_library} | self.values)
        if not isinstance(value, int | float):
            raise InputError(f"{expression.where}: preference must be a number, not {value!r}")
        return value


@dataclass(frozen=True, eq=False)
class Variant:
    name: str
    where: str
    op: Op
    summary: str
    kind: str
    sources: dict[str, str]  # name under kernels/ to the place that lists it
    row_ranges: bool
    params: dict[str, Param]
    derived: dict[str, Expression]
    conditions: tuple[Condition, ...]
    needs: Expression | None
    workspace: Expression | None
    counters: Expression | None
    preference: Expression | None
    estimate: Expression | None  # of its time, from the shape and the parameters alone
    flags: tuple[Expression, ...]  # for the HIP compiler
    takes: tuple[
        str, ...
    ]  # of a library's call: `epilogue` for `out` and a bias, `fp32` for those in fp32
    is_library: bool  # its project
    project: Project
    templates: Templates

    def __repr__(self) -> str:
        return f"Variant({self.name!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variant) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def body(self, language: str, values: Mapping[str, Any]) -> list[Line]:
        """The C++ of a shape's case (`hip`), or the expression that gives its output (`python`)."""
        if self.kind == "hip" and language != "hip":
            return []
        block = None if self.kind == "hip" else language
        return self.templates.render_lines(f"variants/{self.name}.j2", values, language, block)

    def fit(
        self, shape: OpSize, params: Mapping[str, Value] | None = None, min_batch: int | None = None
    ) -> Choice | Rejection:
        """The fitting parameters with the best estimate, or else those nearest to the defaults.

        Those that are given are kept.
        """
        fixed = {self.param_name(name): value for name, value in (params or {}).items()}
        min_batch = min_batch or shape.batch
        if best := next(self.by_estimate(shape, min_batch, fixed), None):
            return best
        first = self._attempt(shape, min_batch, fixed)
        if isinstance(first, Choice):
            return first
        free = self._moving_names(fixed)
        result: Choice | Rejection = first
        nearby = itertools.islice(self._departures(first.params, fixed), MAX_FIT_ATTEMPTS)
        # Go on only while some parameter that is not fixed could remove the objection.
        while isinstance(result, Rejection) and (result.causes is None or result.causes & free):
            departure = next(nearby, None)
            if departure is None:
                return first
            result = self._attempt(shape, min_batch, fixed | departure)
        return result

    def by_estimate(
        self, shape: OpSize, min_batch: int, fixed: Mapping[str, Value]
    ) -> Iterator[Choice]:
        """The fitting choices of the parameters that the estimate names, the fastest first."""
        if not self.estimate or self._refuses(shape, min_batch, fixed):
            return
        named = [param for param in self.params.values() if param.name in self.estimate.names]
        lists = {p.name: (fixed[p.name],) if p.name in fixed else p.search for p in named}
        if math.prod(map(len, lists.values())) > MAX_ESTIMATES:
            raise InputError(
                f"{self.estimate.where}: it has more than {MAX_ESTIMATES:,} points to try"
            )
        points = list(itertools.product(*lists.values()))
        times = self.estimate.over(_shape_values(shape, min_batch), list(lists), points)
        for _, index in sorted((time, i) for i, time in enumerate(times) if time < math.inf):
            point = dict(zip(lists, points[index], strict=True))
            if isinstance(choice := self._attempt(shape, min_batch, {**fixed, **point}), Choice):
                yield choice

    def _refuses(self, shape: OpSize, min_batch: int, fixed: Mapping[str, Value]) -> bool:
        """Whether it cannot fit, whatever the free parameters are."""
        first = self._attempt(shape, min_batch, fixed)
        causes = first.causes if isinstance(first, Rejection) else None
        return causes is not None and not causes & self._moving_names(fixed)

    def param_name(self, spelling: str) -> str:
        """The parameter that a user means, in whichever case it is written."""
        for name in self.params:
            if name.lower() == spelling.lower():
                return name
        raise InputError(unknown(f"parameter of {self.name}", spelling, self.params))

    def _moving_names(self, fixed: Mapping[str, Value]) -> set[str]:
        names = self.params.keys() - fixed.keys()
        for name, expression in self.derived.items():
            if expression.names & names:
                names.add(name)
        return names

    def _departures(
        self, defaults: Mapping[str, Value], fixed: Mapping[str, Value]
    ) -> Iterator[dict[str, Value]]:
        """Changes to one parameter, then to two, and so on. The rest follow their defaults."""
        options = {}
        for name, param in self.params.items():
            if name not in fixed and param.search:
                default = defaults.get(name, param.search[0])
                options[name] = param.nearest(default)
                if default in param.search and param.default.names & self.params.keys():
                    options[name].append(default)  # a change, once an earlier parameter moves it
        for count in range(1, len(options) + 1):
            for names in itertools.combinations(options, count):
                for values in itertools.product(*(options[name] for name in names)):
                    yield dict(zip(names, values, strict=True))

    def _attempt(
        self, shape: OpSize, min_batch: int, given: Mapping[str, Value]
    ) -> Choice | Rejection:
        params: dict[str, Value] = {}
        if shape.op != self.op.name:
            return Rejection(dict(given), f"it is a variant of {self.op.name}", set())
        if min_batch != shape.batch and not self.row_ranges:
            return Rejection(dict(given), "it serves one batch size, not a range", set())
        sizes = _shape_values(shape, min_batch)
        try:
            for name, param in self.params.items():
                default = _default(param, sizes | params)
                params[name] = given.get(name, default)
                if objection := param.objection(params[name], default):
                    return Rejection(params, objection, {name})
            choice = Choice(self, shape, params, min_batch)
            return self._rejection(choice) or choice
        except ArithmeticFault as fault:
            return Rejection(params, str(fault))

    def _rejection(self, choice: Choice) -> Rejection | None:
        values = choice.values
        for condition in self.conditions:
            if not condition.require.evaluate(values):
                reason = condition.reason.interpolate(values)
                return Rejection(choice.params, reason, condition.require.names)
        if excess := _excess(choice.needs):
            sources = filter(None, (self.needs, self.workspace, self.counters))
            return Rejection(
                choice.params, excess, {name for each in sources for name in each.names}
            )
        return None


def _excess(needs: Needs) -> str | None:
    if needs.lds > hardware.LDS_BYTES:
        return f"it needs {needs.lds} bytes of LDS, and a CU has {hardware.LDS_BYTES}"
    if needs.registers > min(256, 512 // ceil_div(needs.waves, hardware.SIMDS_PER_CU)):
        return f"about {needs.registers} registers a lane would spill"
    for what, size in (
        ("workspace", needs.workspace),
        ("counters", COUNTER_BYTES * needs.counters),
    ):
        if size > MAX_TENSOR_BYTES:
            return f"its {what} would take {size:,} bytes, past 32-bit offsets"
    return None


def _shape_values(shape: OpSize, min_batch: int) -> dict[str, Any]:
    op = OPS[shape.op]
    own = {f"min_{shape.names()[0]}": min_batch, "dims": op.dims(shape, min_batch != shape.batch)}
    return {**op.formulas, **shape.values, **own}


def _default(param: Param, values: Mapping[str, Any]) -> Value:
    value = param.default.evaluate(values)
    wanted = (type(param.search[0]),) if param.search else (int, bool, str)
    if type(value) not in wanted:
        kinds = " or ".join(kind.__name__ for kind in wanted)
        cause = f"the default of {param.name} is {value!r}, not of type {kinds}"
        raise InputError(f"{param.default.where}: {cause}")
    return value


def _count(expression: Expression | None, values: Mapping[str, Any]) -> int:
    if expression is None:
        return 0
    value = expression.evaluate(values)
    if type(value) is not int or value < 0:
        cause = f"`{expression.source}` is {value!r}, not a whole number of 0 or more"
        raise InputError(f"{expression.where}: {cause}")
    return value
