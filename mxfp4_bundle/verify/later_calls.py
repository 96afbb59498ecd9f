"""The calls after the first, which look for what one call cannot show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.backends.emulated import Emulation
from mxfp4_bundle.backends.submission import Entry
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.emulator.memory import POISON
from mxfp4_bundle.verify import outputs
from mxfp4_bundle.verify.reuse import Inputs, ReusedInputs

_OTHER_JUNK = (0x00, 0x76)  # zeros, and large finite floats
# On and just below the magnitudes at which a block's scale steps up.
_EDGE_MAXIMA = (1.7421875, 1.75, 3.484375, 3.5)
_TIES = (0.125, 0.375, 0.625, 0.875, 1.25, 1.75, 2.5, 3)  # in a block whose scale is a half
_NOTHING = torch.empty(0)  # from a call that left no output to compare
_PINNED_CACHE = Finding(
    "stale-result",
    "the result goes stale when the weights change in place. The leaderboard cannot do that, "
    "since the file keeps their memory alive, and with new weights elsewhere it is right",
    "warning",
)
_VERSIONED_CACHE = Finding(
    "stale-result",
    "the result goes stale when A changes without torch knowing, as by a kernel or a graph replay. "
    "The leaderboard cannot do that, since the file keeps A alive and tests its version",
    "warning",
)


@dataclass(frozen=True)
class _Outcome:
    findings: list[Finding]
    output: torch.Tensor = _NOTHING
    wrong: torch.Tensor = _NOTHING

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def is_wrong(self) -> bool:
        return bool(self.wrong.any())

    @property
    def is_right(self) -> bool:
        return not self.errors and not self.is_wrong


class LaterCalls:
    """Create it before the first call, so that it can tell what the file has kept."""

    def __init__(
        self,
        emulation: Emulation,
        entry: Entry,
        problem: reference.Problem,
        inputs: Inputs,
        seed: int,
    ) -> None:
        self._emulation, self._entry, self._first, self._seed = emulation, entry, problem, seed
        self._reused = ReusedInputs(inputs)

    def check(self, first_expected: torch.Tensor, known: list[Finding]) -> list[Finding]:
        """After a first call that was right. What it has made `known` is not told again."""
        pinned = self._reused.pinned()
        problem = _with_edge_cases(self._varied(1))
        expected = problem.expected()
        second = self._call(problem, expected, backwards=True)
        findings = _news("second", second, known)
        if second.is_wrong:
            return findings + self._explain(second, problem, expected, first_expected, pinned)
        if second.errors:
            return findings
        # The old addresses keep the second call's values, so whatever still uses them is wrong.
        negated, expected = replace(self._first, a=-self._first.a), -first_expected
        third = self._judge(self._emulation.upload(negated), negated.arguments, expected)
        findings += _news("third", third, known + findings)
        return findings + ([outputs.stale_elsewhere(third.wrong)] if third.is_wrong else [])

    def blame_branches(self, branches: list[Finding], was_right: bool) -> list[Finding]:
        """Branches on junk are faults if other junk changes whether the result is right."""
        device = self._emulation.gpu.device
        try:
            for byte in _OTHER_JUNK:
                # Only the junk may change if it is to explain a wrong result.
                problem = self._varied(byte + 4) if was_right else self._first
                inputs = self._reused.holding(problem)
                device.set_poison(byte)  # only now, because the scales' padding is junk too
                originals = *problem.arguments[:-1], inputs[-1].view(torch.uint8).clone()
                outcome = self._judge(inputs, originals, problem.expected())
                if any(error.kind == "unsupported" for error in outcome.errors):
                    return outcome.errors
                if outcome.is_right != was_right:
                    effect = "wrong when" if was_right else "right only when"
                    effect = f"the result is {effect} such memory holds bytes of {byte:#04x}"
                    return [replace(f, message=f"{f.message}; {effect}") for f in branches]
            return []
        finally:
            device.set_poison(POISON)

    def _explain(
        self,
        second: _Outcome,
        problem: reference.Problem,
        expected: torch.Tensor,
        first_expected: torch.Tensor,
        pinned: list[int],
    ) -> list[Finding]:
        """The second call had new values, a new order and old state. Which of them did it?"""
        stale = outputs.stale_result(second.wrong, second.output, first_expected)
        if second.errors:
            return [] if self._call(problem, expected).is_right else [stale]
        mismatch = outputs.describe_mismatch(second.wrong, second.output, expected)
        if self._call(problem, expected, backwards=True).is_right:
            return [stale]  # it lags a call behind
        if self._call(problem, expected).is_right:
            order = "the result depends on the order of the workgroups: when the last starts first"
            return [Finding("global-race", f"{order}, {mismatch}")]
        # Every input differs from the first call's, but rounds as it did there.
        alike = replace(self._varied(2), a=self._first.a * -0.5)
        if self._call(alike, alike.expected()).is_right:
            values = "with other values, among them ties and maxima at which the scale steps up"
            return [Finding("mismatch", f"{values}, {mismatch}")]
        other = self._varied(3)
        weights = [index for index in pinned if index]
        if weights and self._call(other, other.expected(), moved=weights).is_right:
            return [_PINNED_CACHE]
        if 0 in pinned:
            self._reused.announce_change()
            if self._call(other, other.expected(), moved=weights).is_right:
                return [_VERSIONED_CACHE]
        return [stale]

    def _varied(self, step: int) -> reference.Problem:
        return self._first.varied(self._seed + step, rows=19 * step)

    def _call(
        self,
        problem: reference.Problem,
        expected: torch.Tensor,
        moved: Sequence[int] = (),
        backwards: bool = False,
    ) -> _Outcome:
        """At the first call's addresses, but for the inputs that are `moved`."""
        inputs = self._reused.holding(problem)
        if moved:
            elsewhere = self._emulation.upload(problem)
            inputs = tuple(elsewhere[i] if i in moved else t for i, t in enumerate(inputs))
        return self._judge(inputs, problem.arguments, expected, backwards)

    def _judge(
        self, inputs: Inputs, originals: Inputs, expected: torch.Tensor, backwards: bool = False
    ) -> _Outcome:
        emulation = self._emulation
        emulation.gpu.device.schedule = int(backwards)
        call = emulation.call(self._entry, inputs)
        emulation.gpu.device.schedule = 0
        findings, output, call.result = list(call.findings), call.result, None
        if call.is_cut_short:
            return _Outcome(findings)
        findings += outputs.check_inputs(inputs, originals, findings)
        if form := outputs.check_form(output, expected):
            return _Outcome([*findings, form])
        output = output.detach()
        if not emulation.memory.is_on_gpu(output):
            return _Outcome([*findings, outputs.NOT_ON_GPU])
        wrong = reference.is_wrong(output, expected) | (emulation.memory.shadow(output) != 0)
        return _Outcome(findings, output.clone(), wrong)


def _news(ordinal: str, outcome: _Outcome, known: list[Finding]) -> list[Finding]:
    places = {(f.kind, f.severity, f.where) for f in known}
    return [
        replace(f, message=f"on the {ordinal} call: {f.message}")
        for f in outcome.findings
        if (f.kind, f.severity, f.where) not in places
    ]


def _with_edge_cases(problem: reference.Problem) -> reference.Problem:
    """Normal values hit each of these sooner or later, but a small A can miss them."""
    a = problem.a.clone()
    ties, *others = a.view(-1, reference.BLOCK)[: 1 + len(_EDGE_MAXIMA)]
    ties.clamp_(-3, 3)[: 2 * len(_TIES)] = torch.tensor([*_TIES, *(-tie for tie in _TIES)])
    for block, largest in zip(others, _EDGE_MAXIMA, strict=False):
        block.clamp_(-largest, largest)[0] = largest
    return replace(problem, a=a)
