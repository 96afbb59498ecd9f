"""What an operation must say of itself for every command to serve it. None of it needs torch."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from mxfp4_bundle.base.document import unknown
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.emitted.tensors import MAX_DIMENSION
from mxfp4_bundle.problems.problem import Case, Entry, Site, Work
from mxfp4_bundle.problems.size import Size, Value, spell_pairs

if TYPE_CHECKING:
    from mxfp4_bundle.problems.trial import Trial


@functools.total_ordering
@dataclasses.dataclass(frozen=True, eq=False)
class OpSize(Size):
    """An op's sizes, as a subclass's fields. The first is the batch, which alone has ranges."""

    op: ClassVar[str]
    hints: ClassVar[tuple[str, ...]] = ()  # the fields that a call's tensors do not show

    def __post_init__(self) -> None:
        for name, value in self.values.items():
            self.check(name, value)

    @classmethod
    def check(cls, name: str, value: Value) -> None:
        """Raises InputError if one field can never have this value."""
        if type(value) is not int or not 1 <= value <= MAX_DIMENSION:
            raise InputError(f"{name} = {str(value)[:60]} must be between 1 and {MAX_DIMENSION:,}")

    @classmethod
    @functools.cache
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        fields = dataclasses.fields(cls)
        return {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}

    @classmethod
    def of(cls, values: Mapping[str, Any], pads: bool = False) -> Self:
        """The size with these values. With `pads`, the one that serves such a library's layer."""
        if strange := [name for name in values if name not in cls.names()]:
            raise InputError(unknown(f"size of {cls.op}", strange[0], cls.names()))
        if missing := [name for name in cls.names() if name not in {**values, **cls.defaults()}]:
            raise InputError(f"a shape of {cls.op} needs a value for `{missing[0]}`")
        return cls(**values)

    @property
    def values(self) -> dict[str, Any]:
        return dict(vars(self))

    @property
    def batch(self) -> int:
        return next(iter(vars(self).values()))

    @property
    def key(self) -> tuple[Any, ...]:
        """What a call is dispatched on."""
        return tuple(value for name, value in vars(self).items() if name not in self.hints)

    @property
    def layer(self) -> tuple[Any, ...]:
        """What stays the same from batch to batch."""
        return self.op, *self.key[1:]

    def at(self, batch: int) -> Self:
        return dataclasses.replace(self, **{self.names()[0]: batch})

    @property
    def most_batch(self) -> int:
        """The largest batch of this layer that is within the limits."""
        return MAX_DIMENSION

    def written(self, batch: int | str) -> dict[str, Any]:
        """The keys of its entry in shapes.yaml, with a batch or a range of them."""
        values = self.values | {self.names()[0]: batch}
        return {"op": self.op} | {k: v for k, v in values.items() if v != self.defaults().get(k)}

    def spelled(self, batch: int | str) -> str:
        return spell_pairs(self.written(batch))

    def __str__(self) -> str:
        return self.spelled(self.batch)

    def __lt__(self, other: "OpSize") -> bool:
        return (self.op, *vars(self).values()) < (other.op, *vars(other).values())

    def to_json(self) -> dict[str, Any]:
        return {"params": {"op": self.op} | self.values}


class Needs(NamedTuple):
    """What a variant's kernels take, with some parameters."""

    lds: int = 0
    registers: int = 0  # of a lane, roughly
    waves: int = 1  # in a workgroup, which share the registers of four SIMDs
    workspace: int = 0
    counters: int = 0


class Rival(NamedTuple):
    """What an engine runs for one size, on an input that is already quantized."""

    engine: str
    kernel: str
    source: str = ""  # of a submission that calls it, for an estimate
    measured_us: float | None = None  # by AMD
    variant: str = ""  # ours that runs the same kernel
    needs_checkout: bool = False  # of aiter, without which even its kernel is unknown


class Contest(NamedTuple):
    """What a library is compared with, at one size."""

    rivals: list[Rival]
    quantizer_us: float = 0  # the launch that they need before an input of floats
    quantized_call: str = ""  # added to a library, a `custom_kernel` that gives it quantized input


class Op(ABC):
    """An operation that we have kernels for.

    Its modules `submission` and `library` are what a bundle for either target holds of it.
    """

    size: ClassVar[type[OpSize]]
    board: ClassVar[str]
    test_seeds: ClassVar[Mapping[Any, int]]  # the board's cases
    benchmark_seeds: ClassVar[Mapping[Any, int]]
    arguments: ClassVar[tuple[str, ...]]  # of the board's `custom_kernel`
    header: ClassVar[str]  # under kernels/, with the struct that a variant gets as `problem`
    namespace: ClassVar[str]  # of that struct, `Problem`
    python_parameters: ClassVar[str] = (
        ""  # what a variant's Python block can name, if it can have one
    )
    fallbacks: ClassVar[Mapping[str, tuple[str, ...]]]  # their variants, the most general last
    call: ClassVar[str]  # its name in a library, where `{name}_call(namespace)` makes it
    first_cut: ClassVar[int] = 16  # the smallest batch after which another kernel may pay
    # A range gets a kernel of its own if its neighbour's is this much slower. Each costs a compile.
    worth_a_kernel: ClassVar[float] = 1.25
    library_sources: ClassVar[tuple[str, ...]] = ()  # under kernels/, that its call launches
    formulas: ClassVar[Mapping[str, Callable[..., Any]]]  # that its variants' front matter can name

    @property
    def name(self) -> str:
        return self.size.op

    @property
    def package(self) -> str:
        return type(self).__module__.rpartition(".")[0]

    @property
    def seeds(self) -> dict[Any, int]:
        return {**self.test_seeds, **self.benchmark_seeds}

    @abstractmethod
    def dims(self, size: Any, is_range: bool) -> str:
        """The size as a C++ type."""

    @abstractmethod
    def size_of_spec(self, spec: Mapping[str, Value]) -> OpSize | None:
        """The size of a case of the board, or None if the case has other keys."""

    @abstractmethod
    def work(self, size: Any) -> Work: ...

    def contest(self, size: Any, checkout: Path | None) -> Contest:
        """Each engine's own choice of kernel, given a checkout of aiter or none."""
        return Contest([])

    # The rest runs in the child process.

    @abstractmethod
    def trial(self, case: Case, site: Site, is_library: bool) -> "Trial": ...

    @abstractmethod
    def timing_trial(self, case: Case, site: Site) -> "Trial":
        """One whose result nobody will look at."""

    @abstractmethod
    def reference_entry(self, site: Site | None) -> Entry:
        """The reference. With a site, it is the leaderboard's own if that can run there."""

    @abstractmethod
    def call_library(self, library: ModuleType, data: Any) -> Any:
        """Calls a library with what the board gives `custom_kernel`."""

    def size_in(self, inputs: Path) -> OpSize:
        """The size of a file of the user's own inputs."""
        raise InputError(f"--inputs cannot give a case of {self.name}")

    def trial_from(self, inputs: Path, case: Case, site: Site) -> "Trial":
        raise NotImplementedError
