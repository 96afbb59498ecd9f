"""What `run --profile` reports: a program's launches, by the names of their kernels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from mxfp4_bundle.problems.size import Size
from mxfp4_bundle.profile.results import CaseProfile, LaunchProfile, Profile
from mxfp4_bundle.timing import timers
from mxfp4_bundle.timing.parameters import load_parameters


class Launched(NamedTuple):
    kernel: str
    key: str  # which launches with one estimate share
    is_trial: bool  # an autotuner's
    profile: LaunchProfile | None  # comes with a process's first launch of the key, if at all


class Repeats(NamedTuple):
    """Launches with one estimate."""

    launch: LaunchProfile
    launches: int
    trials: int  # among them

    @property
    def each_us(self) -> float:
        return timers.timed_us("kernel", load_parameters(), [self.launch.span_us])

    def to_json(self) -> dict[str, Any]:
        counts = {"launches": self.launches, "autotuner_trials": self.trials}
        return counts | {"estimated_us": self.each_us} | self.launch.to_json()


@dataclass(frozen=True)
class KernelProfile:
    name: str
    launches: int
    repeats: list[Repeats]  # those that have estimates

    @property
    def unestimated(self) -> int:
        return self.launches - sum(each.launches for each in self.repeats)

    @property
    def total_us(self) -> float:
        return sum(each.launches * each.each_us for each in self.repeats)

    @property
    def main(self) -> Repeats | None:
        """Those that take the most time, leaving aside what an autotuner only tried."""
        return max(
            self.repeats,
            key=lambda each: ((each.launches - each.trials) * each.each_us, -each.each_us),
            default=None,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "kernel": self.name,
            "launches": self.launches,
            "unestimated_launches": self.unestimated,
            "estimated_us": self.main and self.main.each_us,
            "total_estimated_us": self.total_us if self.repeats else None,
            "bound": self.main and self.main.launch.bound,
            "distinct_launches": [each.to_json() for each in self.repeats],
        }


class _Name(Size):
    """A kernel's, in place of a shape."""

    def __str__(self) -> str:
        return self.values["kernel"]


@dataclass(frozen=True)
class ProgramProfile(Profile):
    """A case is the main launch of a kernel. Those with no estimate come last, and have none."""

    kernels: Sequence[KernelProfile] = ()  # the costliest first
    disclaimer: ClassVar[str] = "Nothing ran on a GPU."

    @classmethod
    def of(cls, command: str, ran_on: str, launches: Sequence[Launched]) -> Self:
        profiles = {each.key: each.profile for each in launches if each.profile}
        trials = Counter(each.key for each in launches if each.is_trial)
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for each in launches:
            counts[each.kernel][each.key] += 1
        kernels = [
            KernelProfile(
                name,
                keys.total(),
                [Repeats(profiles[key], keys[key], trials[key]) for key in keys if key in profiles],
            )
            for name, keys in counts.items()
        ]
        kernels.sort(key=lambda kernel: -kernel.total_us)
        cases = [
            CaseProfile(_Name({"kernel": kernel.name}), main.each_us, [main.launch], timer="kernel")
            for kernel in kernels
            if (main := kernel.main)
        ]
        return cls(command, ran_on, cases, "kernel", kernels)

    @property
    def basis(self) -> str:
        parameters = load_parameters()
        return (
            "estimated for an MI355X from emulated instructions, with cold caches and "
            f"{timers.floor_us(self.timer, parameters):.2f} µs for each launch. The model was "
            "fitted on GEMMs, where nine in ten measured times were within "
            f"{timers.likely_errors(self.timer, parameters)[1]:.0%} of their estimates; for any "
            "other kernel it is an extrapolation"
        )

    def to_json(self) -> dict[str, Any]:
        return {"basis": self.basis, "kernels": [kernel.to_json() for kernel in self.kernels]}
