"""A simulated painter: strokes along each class's middle and edges, then on the worst mistakes."""

import numpy as np
from scipy import ndimage as ndi
from skimage.morphology import skeletonize

STEPS = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]


def stroke_along(track: np.ndarray, rng: np.random.Generator, length: int) -> np.ndarray:
    """A mask 3 pixels wide that follows `track` away from a random start."""
    ys, xs = np.nonzero(track)
    start = rng.integers(ys.size)
    path = [(ys[start], xs[start])]
    while len(path) < length:
        y, x = path[-1]
        options = [
            (y + dy, x + dx)
            for dy, dx in STEPS
            if 0 <= y + dy < track.shape[0]
            and 0 <= x + dx < track.shape[1]
            and track[y + dy, x + dx]
            and (y + dy, x + dx) not in path
        ]
        if not options:
            break
        path.append(
            max(options, key=lambda p: np.hypot(*np.subtract(p, path[0])) + rng.random() * 0.1)
        )
    line = np.zeros(track.shape, bool)
    line[tuple(np.transpose(path))] = True
    return ndi.binary_dilation(line)


def scribble(truth: np.ndarray, seed: int, strokes: int = 10, length: int = 40) -> np.ndarray:
    """First strokes for each class of `truth`; every other one runs along an edge."""
    rng, painted = np.random.default_rng(seed), np.zeros(truth.shape, np.uint8)
    for label in np.unique(truth[truth > 0]):
        region = truth == label
        middle = skeletonize(region)
        depth = ndi.distance_transform_edt(region)
        near_other = ndi.distance_transform_edt(region | (truth == 0)) <= 3.5
        edge = (depth >= 2) & (depth < 3.2) & near_other
        for stroke in range(strokes):
            track = edge if stroke % 2 and edge.any() else middle
            painted[stroke_along(track, rng, length) & region] = label
    return painted


def correct(
    scribbles: np.ndarray,
    truth: np.ndarray,
    guess: np.ndarray,
    seed: int,
    strokes: int = 3,
    length: int = 40,
) -> np.ndarray:
    """`scribbles`, plus a stroke along each of the largest mistakes in `guess`."""
    rng, painted, mistakes = np.random.default_rng(seed), scribbles.copy(), []
    for label in np.unique(truth[truth > 0]):
        wrong = (truth == label) & (guess != label) & (scribbles == 0)
        parts, _ = ndi.label(ndi.binary_opening(wrong, np.ones((2, 2))))
        sizes = np.bincount(parts.ravel())[1:]
        mistakes += [(sizes[i], label, parts == i + 1) for i in np.argsort(-sizes)[:strokes]]
    for _, label, region in sorted(mistakes, key=lambda mistake: -mistake[0])[:strokes]:
        painted[stroke_along(skeletonize(region), rng, length) & (truth == label)] = label
    return painted
