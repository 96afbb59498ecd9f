"""A problem and its cases. Nothing here needs torch, so the parent process can use it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.problems.size import Size

if TYPE_CHECKING:
    from mxfp4_bundle.problems.trial import Trial

Entry = Callable[[Any], Any]

SEED_STEP = 13  # the leaderboard's, between the calls of a ranked run


@dataclass(frozen=True)
class OnCallersStream:
    """An entry that promises to do its work on torch's current stream, whichever that is."""

    entry: Entry

    def __call__(self, data: Any) -> Any:
        return self.entry(data)


@dataclass(frozen=True)
class Case:
    shape: Size
    seed: int

    def __str__(self) -> str:
        return str(self.shape)


class Work(NamedTuple):
    """The least that a case takes."""

    bytes: int
    flops: int


class Site(Hashable, Protocol):
    """What a problem needs from a backend, in order to make inputs and run its reference."""

    torch_device: str  # where plain torch should compute
    has_real_gfx950: bool
    # If there is one, it compares a case's output in a process that the file cannot have changed.
    clean_room: Callable[[Any, Any], Any] | None

    def referencing(self) -> AbstractContextManager[None]:
        """Within this, code sees a GPU, and what it does there is not the file's doing."""


class Problem(ABC):
    """What a run computes: its cases, their inputs and the check of a result.

    It is sent to the child process, which alone calls `prepare` and the methods after it.
    """

    must_multiply = False  # if so, a file that lets torch multiply has left its job undone
    shares_its_reference = False  # with the file, which could patch what that calls

    @abstractmethod
    def board_of(self, case: Case) -> str:
        """The leaderboard under which its times are kept."""

    @property
    @abstractmethod
    def tests(self) -> list[Case]:
        """The cases that must be right."""

    @property
    @abstractmethod
    def benchmarks(self) -> list[Case]:
        """The cases whose time counts."""

    @abstractmethod
    def cases(self, named: Iterable[Any]) -> list[Case]:
        """The cases that a caller names, each once."""

    def work(self, case: Case) -> Work | None:
        return None

    def doubt_about(self, file: Path) -> Finding | None:
        """Why a failure would prove nothing about this file, if so."""
        return None

    @abstractmethod
    def prepare(self, site: Site) -> None:
        """Put the runner's modules where a file can import them."""

    def entry_of(self, module: ModuleType) -> Entry:
        if not hasattr(module, "custom_kernel"):
            raise AttributeError("the file defines no custom_kernel")
        return module.custom_kernel

    @abstractmethod
    def reference_entry(self, site: Site) -> Entry:
        """The problem's own solution."""

    @abstractmethod
    def trial(self, case: Case, site: Site) -> "Trial": ...

    def timing_trial(self, case: Case, site: Site) -> "Trial":
        """One whose result nobody will look at."""
        return self.trial(case, site)
