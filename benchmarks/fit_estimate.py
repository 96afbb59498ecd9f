"""Fits the constants of ops/gemm/cost.py to the timing model, and reports the regret.

Usage: python benchmarks/fit_estimate.py [--sample SHAPES]

The samples are in estimate_samples.csv, and every time there is estimated. `--sample` first adds
those of some more random shapes. Delete the file first if the kernel or the model has changed.
"""

import argparse
import csv
import dataclasses
import itertools
import math
import random
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.hardware import CYCLES_PER_US
from mxfp4_bundle.base.scratch import scratch_folder
from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import Config
from mxfp4_bundle.bundle.variants import Catalog, Choice
from mxfp4_bundle.ops.gemm import cost
from mxfp4_bundle.ops.gemm.cost import Costs, Tiles
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.ops.problem import OpProblem
from mxfp4_bundle.profile.run import Profiler, Question
from mxfp4_bundle.timing.parameters import load_parameters

SAMPLES = Path(__file__).with_name("estimate_samples.csv")
BATCHES = (4, 16, 32, 64, 64, 128, 256, 256, 512, 1024, 1024, 4096)
CANDIDATES = 4  # for each shape
SHORTLIST = 60  # by the estimate, of which they are drawn
DOUBT = 0.3  # of each constant's logarithm, when they are
FOLDS = 5
PRIOR_WEIGHT = 0.1  # pulls a constant that the samples leave free back to its start
ORDER_WEIGHT = 2  # of the errors among one shape's candidates, which alone decide a choice


class TimedTiles(NamedTuple):
    size: tuple[int, ...]
    tiles: Tiles
    gemm_us: float  # without the launch's own cost
    quantizer_us: float  # with it

    @property
    def us(self) -> float:
        return self.gemm_us + self.quantizer_us


def read_samples() -> list[list[TimedTiles]]:
    """Shape by shape."""
    shapes: dict[tuple[int, ...], list[TimedTiles]] = {}
    for row in csv.reader(SAMPLES.read_text().splitlines()[1:] if SAMPLES.exists() else []):
        size, tiles = tuple(map(int, row[:3])), Tiles(*map(int, row[3:9]), row[9] == "1")
        shapes.setdefault(size, []).append(TimedTiles(size, tiles, *map(float, row[10:])))
    return list(shapes.values())


def random_shape(number: int) -> Shape:
    draw = random.Random(number)
    n, k = 2 ** draw.uniform(10, 15.7), 2 ** draw.uniform(9.7, 14)
    return Shape(BATCHES[number % len(BATCHES)], round(n / 256) * 256, round(k / 256) * 256)


def candidates(catalog: Catalog, shape: Shape) -> Iterator[Choice]:
    """The estimate's choice, and then those that it would make with other constants."""
    draw = random.Random(str(shape))
    ranked = catalog.variant("pipelined").by_estimate(shape, shape.m, {})
    left = {tiles_of(choice): choice for choice in itertools.islice(ranked, SHORTLIST)}
    costs = cost.FITTED
    while left:
        _, best = min((cost.call_us(*shape.key, tiles, costs), tiles) for tiles in left)
        yield left[best]
        # Those that differ only in depth teach little.
        left = {t: choice for t, choice in left.items() if t._replace(depth=best.depth) != best}
        costs = Costs(
            *(x * draw.lognormvariate(0, DOUBT) for x in dataclasses.astuple(cost.FITTED))
        )


def tiles_of(choice: Choice) -> Tiles:
    return Tiles(*(choice.params[name] for name in Tiles._fields))


def take_samples(shapes: list[Shape]) -> None:
    """Each file has a candidate for every shape. They are submissions, which compile fastest."""
    catalog, problem, launch_us = Catalog(None), OpProblem(), load_parameters().amd_floor_us
    rounds = itertools.zip_longest(
        *(itertools.islice(candidates(catalog, shape), CANDIDATES) for shape in shapes)
    )
    with (
        scratch_folder() as folder,
        Profiler(problem, problem.cases(shapes), Settings(), "kernel") as profiler,
        SAMPLES.open("a", buffering=1) as file,
    ):
        out = csv.writer(file, lineterminator="\n")
        if not file.tell():
            out.writerow([*"mnk", *Tiles._fields, *TimedTiles._fields[2:]])
        for number, choices in enumerate([*filter(None, each)] for each in rounds):
            path = folder / f"round_{number}.py"
            path.write_text(render_draft(Config.from_choices(catalog, choices), "leaderboard"))
            for choice in choices:
                case = profiler.ask(Question(path, *problem.cases([choice.shape])))
                if not case.estimated_us or case.launches[-1].spills:
                    print(f"{choice.shape} {choice} spills or fails")
                    continue
                *quantizer, gemm = (launch.span_us for launch in case.launches)
                times = gemm, sum(us + launch_us for us in quantizer)
                sizes = map(int, (*choice.shape.key, *tiles_of(choice)))
                out.writerow([*sizes, *(f"{us:.2f}" for us in times)])


def errors(costs: Costs, samples: list[TimedTiles]) -> np.ndarray:
    """Of logarithms."""
    return np.log([cost.call_us(*each.size, each.tiles, costs) / each.us for each in samples])


def fit(shapes: list[list[TimedTiles]]) -> Costs:
    start = np.array(dataclasses.astuple(Costs()))
    unfused = [samples for each in shapes if (samples := [s for s in each if s.quantizer_us])]

    def residuals(moves: np.ndarray) -> np.ndarray:
        costs = Costs(*(start * np.exp(moves)).tolist())
        found = [errors(costs, samples) for samples in shapes]
        quantizers = [
            math.log(cost.quantizer_cycles(*s.size[::2], costs) / CYCLES_PER_US / s.quantizer_us)
            for s, *_ in unfused
        ]
        weighted = (each.mean() + ORDER_WEIGHT * (each - each.mean()) for each in found)
        return np.concatenate([*weighted, quantizers, PRIOR_WEIGHT * moves])

    found = least_squares(residuals, np.zeros(len(start)), loss="soft_l1", f_scale=0.1, ftol=1e-4)
    return Costs(*(float(f"{value:.3g}") for value in start * np.exp(found.x)))


def regret(costs: Costs, samples: list[TimedTiles]) -> float:
    """The time of the sample that it would choose over that of the best, launch included."""
    chosen = min(samples, key=lambda each: cost.call_us(*each.size, each.tiles, costs))
    launch_us = load_parameters().amd_floor_us
    return (chosen.us + launch_us) / (min(each.us for each in samples) + launch_us)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=0, metavar="SHAPES")
    if count := parser.parse_args().sample:
        first = len(read_samples())
        take_samples([random_shape(number) for number in range(first, first + count)])
    shapes, regrets, misses = read_samples(), [], []
    for fold in range(FOLDS):
        blind = fit([each for i, each in enumerate(shapes) if i % FOLDS != fold])
        regrets += [regret(blind, each) for each in shapes[fold::FOLDS]]
        misses += [abs(math.expm1(e)) for each in shapes[fold::FOLDS] for e in errors(blind, each)]
    costs = fit(shapes)
    print(f"FITTED = {costs}")
    print(f"These are {'' if costs == cost.FITTED else 'not '}the constants in cost.py.")
    print(
        f"{len(misses)} samples of {len(shapes)} shapes, each shape held out of the fit in turn:\n"
        f"  error: median {statistics.median(misses):.1%}, "
        f"90th percentile {np.percentile(misses, 90):.1%}\n"
        f"  regret, the chosen over the best sampled: "
        f"geometric mean {statistics.geometric_mean(regrets):.3f}, worst {max(regrets):.3f}"
    )


if __name__ == "__main__":
    main()
