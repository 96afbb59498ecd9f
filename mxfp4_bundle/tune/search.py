"""Estimates candidates on every core until they, or the time, run out."""

import itertools
import os
import threading
import time
from collections.abc import Callable

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.bundle.config import Config
from mxfp4_bundle.bundle.variants import Choice
from mxfp4_bundle.isolation.limits import ChildLostError
from mxfp4_bundle.profile.choices import Estimate, Estimator, estimator_for
from mxfp4_bundle.tune.space import Space


def search(
    config: Config,
    spaces: list[Space],
    settings: Settings,
    deadline: float,
    on_trial: Callable[[], None],
) -> None:
    changed, turns = threading.Condition(), itertools.cycle(spaces)
    stop = threading.Event()
    failures: list[BaseException] = []
    running = 0

    def take() -> tuple[Space, Choice] | None:
        """Waits if a trial in progress may yet lead to more."""
        nonlocal running
        with changed:
            while not stop.is_set() and time.monotonic() < deadline:
                for space in itertools.islice(turns, len(spaces)):
                    if choice := space.take():
                        running += 1
                        return space, choice
                if not running:
                    break
                changed.wait(0.5)
        return None

    def work() -> None:
        nonlocal running
        try:
            with estimator_for(
                config, [s.current for s in spaces], settings, deadline
            ) as estimator:
                while job := take():
                    result = _try(estimator, job[1], deadline)
                    with changed:
                        if result:
                            job[0].record(job[1], result)
                            on_trial()
                        running -= 1
                        changed.notify_all()
        except Exception as error:
            failures.append(error)
            stop.set()

    # Daemons, so that Ctrl-C need not wait for a compile. Each child dies with this process.
    workers = [threading.Thread(target=work, daemon=True) for _ in os.sched_getaffinity(0)]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    finally:
        stop.set()
    if failures:
        raise failures[0]


def _try(estimator: Estimator, choice: Choice, deadline: float) -> Estimate | None:
    """A candidate's estimate, or None if the time ran out first."""
    try:
        return estimator.estimate(choice)
    except ChildLostError as lost:
        return None if time.monotonic() > deadline else Estimate(None, problem=str(lost))
    except InputError as error:  # a template that fails with these parameters
        return Estimate(None, problem=str(error))
