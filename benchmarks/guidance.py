"""Do strokes at suggested places beat strokes at random ones? Does the score track the truth?

A simulated painter starts with two strokes a class. Each round it is sent to three places, and
paints a short stroke of each class within the ring there. F1 is measured on unseen images.
"""

import argparse
from pathlib import Path

import numpy as np
import tasks
from scipy.stats import pearsonr, sem
from scribble import scribble, stroke_along
from skimage.morphology import skeletonize
from sklearn.metrics import f1_score

from napari_kernelboost.estimators.kernelboost import SampleCache
from napari_kernelboost.images.strokes import Strokes
from napari_kernelboost.workbench.guidance import PLACE_SIDE, Place, suggest_places
from napari_kernelboost.workbench.painted import PaintedImage
from napari_kernelboost.workbench.picture import Mask, Picture
from napari_kernelboost.workbench.scanning import Scan
from napari_kernelboost.workbench.scoring import score_strokes
from napari_kernelboost.workbench.settings import Settings
from napari_kernelboost.workbench.training_set import TrainingSet

PLACES = 3


def paint_at(place, truth, rng):
    rows, columns = np.ogrid[: truth.shape[0], : truth.shape[1]]
    in_ring = np.hypot(rows - place.position[0], columns - place.position[1]) <= PLACE_SIDE / 2
    for label in np.unique(truth[in_ring & (truth > 0)]):
        region = in_ring & (truth == label)
        if (track := skeletonize(region)).any():
            place.image.labels[stroke_along(track, rng, PLACE_SIDE // 2) & region] = label


def random_places(truths, rng):
    for _ in range(PLACES):
        image = list(truths)[rng.integers(len(truths))]
        yield Place(image, tuple(rng.choice(np.argwhere(truths[image] > 0))))


def true_f1(model, task, cache):
    """The mean over all classes but the background, as the scribble tasks have it."""
    truth = np.concatenate([t[t > 0] for t in task.test_truths])[::7]
    guesses = [model.apply(image, cache=cache).labels() for image in task.test_images]
    guess = np.concatenate([g[t > 0] for g, t in zip(guesses, task.test_truths, strict=True)])[::7]
    return f1_score(truth, guess, labels=np.unique(truth)[1:], average="macro")


def session(task, seed, is_guided, n_rounds, cache):
    """For each round, the true F1 and the one on held-out strokes."""
    rng, truths, visited, scores = np.random.default_rng(seed), {}, [], []
    for number, (pixels, truth) in enumerate(zip(task.images, task.truths, strict=True)):
        image = PaintedImage(str(number), Picture(pixels, "YXC"[: pixels.ndim]))
        image.labels, image.mask = scribble(truth, 10 * seed + number, strokes=2), Mask(truth)
        truths[image] = truth
    while True:
        for image in truths:
            image.scan = Scan.of(Strokes.from_array(image.labels), image.picture)
        data = TrainingSet.of(list(truths), None, Settings())
        model = data.settings.estimator().fit(*data.arguments(), cache=cache)
        held_out = [f1 for label, f1 in score_strokes(data, cache=cache).f1.items() if label > 1]
        scores.append((true_f1(model, task, cache), np.mean(held_out)))
        if len(scores) > n_rounds:
            return scores
        if is_guided:
            places = suggest_places(model, data.examples, PLACES, visited, cache=cache)
        else:
            places = list(random_places(truths, rng))
        visited += places
        for place in places:
            paint_at(place, truths[place.image], rng)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark images")
    parser.add_argument("--tasks", nargs="+", default=tasks.NAMES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--tests", type=int, default=3, help="unseen images a task")
    options = parser.parse_args()

    print(f"{'true F1':12} {'at first':>9} {'random':>9} {'suggested':>9}")
    runs = []  # by task, seed, random or guided, round, true or held-out
    for name in options.tasks:
        task, cache = tasks.load(name, options.data, options.tests), SampleCache()
        runs.append(
            [
                [session(task, seed, is_guided, options.rounds, cache) for is_guided in (0, 1)]
                for seed in range(options.seeds)
            ]
        )
        true = np.mean(runs[-1], 0)[..., 0]
        print(f"{name:12} {true[0, 0]:9.3f} {true[0, -1]:9.3f} {true[1, -1]:9.3f}", flush=True)
    true, held_out = np.moveaxis(np.array(runs), -1, 0)
    gains = (true[:, :, 1, -1] - true[:, :, 0, -1]).ravel()
    print(
        f"Suggested places gain {gains.mean():+.3f} (standard error {sem(gains):.3f}) over random "
        f"ones, and win {np.sum(gains > 0)} of {len(gains)} sessions."
    )
    for index, name in enumerate(("random", "suggested")):
        x, y = held_out[:, :, index], true[:, :, index]
        within = [(z - z.mean(-1, keepdims=True)).ravel() for z in (x, y)]
        print(
            f"With {name} places, the held-out score is {np.mean(x - y):+.3f} from the true F1. "
            f"They correlate at {pearsonr(x.ravel(), y.ravel())[0]:.2f} over all, and at "
            f"{pearsonr(*within)[0]:.2f} within a session."
        )


if __name__ == "__main__":
    main()
