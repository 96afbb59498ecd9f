"""The calls after the first, which look for what one call cannot show."""

from collections.abc import Collection
from dataclasses import replace

from mxfp4_bundle.backends.backend import Backend
from mxfp4_bundle.base import progress
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.problems.problem import Case, Entry
from mxfp4_bundle.problems.trial import Role, Trial, Unusual
from mxfp4_bundle.verify.outcome import CallOutcome, make_call
from mxfp4_bundle.verify.reuse import ReusedInputs

_OTHER_FILL_BYTES = (0x00, 0x76)  # zeros, and large finite floats
_RACES = ("global-race", "lds-race")  # which no values excuse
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


class Calls:
    """All the calls of one case."""

    def __init__(self, backend: Backend, entry: Entry, trial: Trial, case: Case) -> None:
        self._backend, self._entry, self._trial, self._case = backend, entry, trial, case
        # An odd schedule starts the last workgroup first, and an even one shuffles them.
        self._backwards, self._shuffled = 2 * case.seed + 1, 2 * case.seed + 2
        self._reused = ReusedInputs(backend, trial)
        self._count = 0
        self.first = self._call(trial, self._reused.first)
        self.failed: CallOutcome | None = None  # the later call that a finding is about

    def later_findings(self) -> list[Finding]:
        """Makes the calls after a first that was right, and gives what they newly find."""
        pinned = self._reused.pinned()
        second = self._in_place(self._trial.varied(1).with_edges(), self._backwards)
        findings = _news("second", second, self.first.findings)
        if not second.is_right:
            self.failed = second
            return findings + (self._explain_second(second, pinned) if second.is_wrong else [])
        ladders: list[list[Unusual]] = list(self._trial.unusual()) or [[]]
        for ladder in ladders:
            findings += self._third_call(ladder, self.first.findings + findings)
            if self.failed:
                break
        return findings

    def blame_branches(self, branches: list[Finding], was_right: bool) -> list[Finding]:
        """Branches on undefined bits are faults if other such bits change whether it is right."""
        for byte in _OTHER_FILL_BYTES:
            # Only those bits may change if they are to explain a wrong result.
            trial = self._trial.varied(byte + 6) if was_right else self._trial
            inputs = self._reused.holding(trial)
            with self._backend.filled_with(byte):  # only now, to reach the inputs' padding too
                outcome = self._call(trial, inputs)
            if any(error.kind == "unsupported" for error in outcome.errors):
                return outcome.errors
            if outcome.is_right != was_right:
                effect = "wrong when" if was_right else "right only when"
                effect = f"the result is {effect} such memory holds bytes of {byte:#04x}"
                return [replace(f, message=f"{f.message}; {effect}") for f in branches]
        return []

    def _explain_second(self, second: CallOutcome, pinned: list[Role]) -> list[Finding]:
        """It had new values, a new order and old state. Which of them did it?"""
        is_repeat = not self._trial.compare(second.output)
        cause = (
            "it returned the first call's result"
            if is_repeat
            else "something kept from the first call was used again, or not reset"
        )
        stale = _stale("a second call, with new values at the same addresses,", second, cause)
        if self._backend.is_spoiled:
            return [stale]
        if second.errors:
            return [] if self._in_place(second.trial).is_right else [stale]
        if self._in_place(second.trial, second.schedule).is_right:
            return [stale]  # it lags a call behind
        if self._in_place(second.trial).is_right:
            return [_order_matters(second, "the last starts first")]
        if (alike := self._trial.without_edges()) and self._in_place(alike[0]).is_right:
            return [Finding("mismatch", f"with {alike[1]}, {second.complaint}")]
        other, weights = self._trial.varied(3), [role.name for role in pinned if role.is_weight]
        if weights and self._in_place(other, moved=weights).is_right:
            return [_PINNED_CACHE]
        if len(pinned) > len(weights):
            self._reused.announce_change()
            if self._in_place(other, moved=weights).is_right:
                return [_VERSIONED_CACHE]
        return [stale]

    def _third_call(self, ladder: list[Unusual], known: list[Finding]) -> list[Finding]:
        """Calls at new addresses, in a shuffled order, and with the hardest values.

        If that goes wrong, the values are made milder until it does not, or until they are
        ordinary. The old addresses keep the second call's values, so whatever still uses them is
        wrong.
        """
        wrong: tuple[Unusual, CallOutcome] | None = None
        for rung in [*ladder, None]:
            outcome = self._elsewhere(rung.trial if rung else self._trial.varied(4))
            is_beyond_values = any(f.kind in _RACES for f in outcome.errors)
            if outcome.is_right or is_beyond_values or self._backend.is_spoiled or not rung:
                break
            wrong = rung, outcome
        findings = _news("third", outcome, known)
        if not outcome.is_right:
            self.failed = outcome
            is_explained = outcome.errors or not outcome.is_wrong
            return findings + ([] if is_explained else [self._explain_third(outcome)])
        if not wrong:
            return findings
        rung, self.failed = wrong
        if self._elsewhere(rung.trial).is_right:  # so the values did not do it
            return findings + (
                _news("third", self.failed, known) or [_stale_elsewhere(self.failed)]
            )
        return findings + _only_with(rung, self.failed)

    def _explain_third(self, third: CallOutcome) -> Finding:
        is_order = (
            self._elsewhere(third.trial, in_order=True).is_right
            and self._elsewhere(third.trial).is_wrong
        )
        return _order_matters(third, "they are shuffled") if is_order else _stale_elsewhere(third)

    def _in_place(
        self, trial: Trial, schedule: int = 0, moved: Collection[str] = ()
    ) -> CallOutcome:
        return self._call(trial, self._reused.holding(trial, moved), schedule)

    def _elsewhere(self, trial: Trial, in_order: bool = False) -> CallOutcome:
        return self._call(trial, self._backend.upload(trial), 0 if in_order else self._shuffled)

    def _call(self, trial: Trial, inputs: object, schedule: int = 0) -> CallOutcome:
        self._count += 1
        progress.tell(f"{self._case}: call {self._count}")
        schedule = schedule if self._backend.name == "emulator" else 0
        return make_call(self._backend, self._entry, trial, inputs, schedule)


def _news(ordinal: str, outcome: CallOutcome, known: list[Finding]) -> list[Finding]:
    places = {(f.kind, f.severity, f.where) for f in known}
    return [
        replace(f, message=f"on the {ordinal} call: {f.message}", schedule=outcome.schedule or None)
        for f in outcome.findings
        if (f.kind, f.severity, f.where) not in places
    ]


def _only_with(unusual: Unusual, outcome: CallOutcome) -> list[Finding]:
    faults = outcome.errors or [Finding("mismatch", outcome.complaint)]
    return [
        replace(
            fault,
            message=f"with {unusual.values}: {fault.message}. With normal values it is right, so "
            "the leaderboard would accept it",
            severity="warning",
            is_remote=unusual.is_remote,
        )
        for fault in faults
    ]


def _order_matters(outcome: CallOutcome, order: str) -> Finding:
    when = f"when {order} (schedule seed {outcome.schedule})"
    message = f"the result depends on the order of the workgroups: {when}, {outcome.complaint}"
    return Finding("global-race", message, schedule=outcome.schedule)


def _stale(call: str, outcome: CallOutcome, cause: str) -> Finding:
    return Finding("stale-result", f"{call} got {outcome.wrong_elements} wrong: {cause}")


def _stale_elsewhere(outcome: CallOutcome) -> Finding:
    cause = "it used a tensor or a pointer from an earlier call, or state that was not reset"
    return _stale("a third call, with its inputs at new addresses,", outcome, cause)
