"""Times the best unmeasured candidates on a real GPU, and records the results."""

from collections.abc import Iterator
from pathlib import Path

from mxfp4_bundle.backends.probe import GpuInfo
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.scratch import scratch_folder
from mxfp4_bundle.bench import bench, measurements_of
from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import Config
from mxfp4_bundle.bundle.variants import Choice
from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.tune.ranking import Ranked

BUNDLES = 3


def best_unmeasured(rankings: list[list[Ranked]]) -> Iterator[list[Choice]]:
    """The choices of up to three bundles: each shape's best, then its second and third best."""
    queues = [[e.choice for e in ranking if e.basis == "estimated"] for ranking in rankings]
    for index in range(BUNDLES):
        if choices := [queue[index] for queue in queues if index < len(queue)]:
            yield choices


def measure_best(
    gpu: GpuInfo, config: Config, rankings: list[list[Ranked]], settings: Settings
) -> str:
    """Returns a note on what was measured. Only Triton runs on a GPU other than a gfx950."""
    runnable = [
        [entry for entry in ranking if gpu.is_gfx950 or entry.choice.variant.kind == "triton"]
        for ranking in rankings
    ]
    count = 0
    with scratch_folder() as folder:
        for index, choices in enumerate(best_unmeasured(runnable)):
            path = Path(folder, f"candidate_{index}.py")
            path.write_text(
                render_draft(config.with_only(choices), config.target), encoding="utf-8"
            )
            problem = config.with_only(choices).problem
            times = bench(path, problem, problem.cases([c.shape for c in choices]), settings)
            count += records.add(records.DEFAULT_PATH, measurements_of(times))
    note = f"{count} times were measured on {gpu} and added to {records.DEFAULT_PATH}"
    return (
        note if gpu.is_gfx950 else f"{note}; they are no evidence about gfx950, and are not ranked"
    )
