"""Training on full labels: more pixels than fit in memory, and most of them easy."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from napari_kernelboost.engine.boosting import Ensemble, boost
from napari_kernelboost.engine.forest import probabilities
from napari_kernelboost.engine.loops.records import Doubles, Floats, Integers
from napari_kernelboost.engine.samples import Samples, shuffled
from napari_kernelboost.engine.stage import Stage
from napari_kernelboost.engine.threads import Monitor, Team
from napari_kernelboost.estimators.cache import NO_CACHE
from napari_kernelboost.estimators.painted import Points
from napari_kernelboost.estimators.plan import Plan
from napari_kernelboost.estimators.scoring import ScoreMap
from napari_kernelboost.estimators.sites import Sites
from napari_kernelboost.images.scenes import Scene

POOL_SIZE = 5_000_000  # labelled pixels that samples are drawn from


def _draw(
    points: Points, scores: Floats, count: int, rng: np.random.Generator
) -> tuple[Integers, Doubles]:
    """Points with a chance that follows how much they still matter, and weights that undo it."""
    own = np.take_along_axis(probabilities(scores), points.labels[None], axis=0)[0]
    chances = points.weights * ((1 - own) / 2 + own * (1 - own) + 0.01)
    for _ in range(3):  # what certain points do not need goes to the others
        chances = np.minimum(chances * (count / chances.sum()), 1)
    drawn = shuffled(np.flatnonzero(rng.random(len(chances)) < chances), rng)
    return drawn, points.weights[drawn] / chances[drawn]


def train_on_full_labels(
    scenes: Sequence[Scene],
    points: Points,
    plan: Plan,
    rng: np.random.Generator,
    team: Team,
    monitor: Monitor,
) -> list[Stage]:
    """Samples are drawn afresh a few times a stage, mostly among the pixels that are hard by then.

    A stage has then seen too few of the pixels to be overconfident on them: no folds are needed.
    """
    sites = Sites(scenes, points.frames, points.positions, plan.windows[0], team, NO_CACHE)
    settings, context = plan.recipe.boosting, sites.no_context
    ends = sorted(
        {round(share * settings.n_trees) for share in (0, *(plan.recipe.redraws or ()), 1)}
    )
    masses = np.log(np.bincount(points.labels, points.weights, plan.n_classes) + 1)
    prior = (masses[1:] - masses[0]).astype(np.float32)
    stages: list[Stage] = []
    for number, windows in enumerate(plan.windows):
        scores = np.repeat(prior[:, None], len(points.labels), axis=1)
        parts: list[Ensemble] = []
        maps: list[ScoreMap] = []
        for first, last in pairwise(ends):
            step = monitor.part((last - first) / ends[-1] / len(plan.windows), plan.message(number))
            drawn, weights = _draw(points, scores, plan.n_samples, rng)
            features = sites.read(windows, drawn, context, step.part(0.05)).blocks(drawn, team)
            features = plan.augmented(features, number, rng)
            samples = Samples.of(
                features, points.labels[drawn], plan.n_classes, weights, scores[:, drawn]
            )
            parts.append(
                boost(
                    samples,
                    windows,
                    replace(settings, n_trees=last - first),
                    rng,
                    team,
                    step.part(0.65),
                )
            )
            del features, samples
            if monitor.stopped() or (last == ends[-1] and number == len(plan.windows) - 1):
                break
            part = replace(Stage.of(parts[-1], windows), baseline=prior * (first == 0))
            added = sites.score(part, context, plan.halo_after(number), step.part(0.3))
            maps = (
                [ScoreMap(a.box, a.scores + b.scores) for a, b in zip(maps, added, strict=True)]
                if maps
                else added
            )
            scores = sites.at_points(maps)
        ensemble = Ensemble.joined(parts)
        if not stages or 2 * len(ensemble) >= settings.n_trees:  # else the stage before is better
            stages.append(replace(Stage.of(ensemble, windows), baseline=prior))
        if monitor.stopped():
            break
        context = maps
    return stages
