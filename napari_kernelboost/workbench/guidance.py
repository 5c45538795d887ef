"""Where more strokes would teach the model most."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_kernelboost.estimators.kernelboost import KernelBoost, SampleCache
from napari_kernelboost.images.axes import Shape
from napari_kernelboost.images.tiles import Region, tiles
from napari_kernelboost.workbench.arrays import plane_chunks
from napari_kernelboost.workbench.painted import PaintedImage
from napari_kernelboost.workbench.regions import around
from napari_kernelboost.workbench.scanning import points_of
from napari_kernelboost.workbench.training_set import Example

PLACE_SIDE = 48  # pixels: about one stroke long
_SURVEY_SIDE = 768
_SURVEY_SQUARES = 8


@dataclass(frozen=True)
class Place:
    image: PaintedImage
    position: Shape  # in the axes of the labels


def uncertainty(probabilities: NDArray[Any]) -> NDArray[np.float32]:
    """1 where the two likeliest classes tie, and 0 where one is certain."""
    best, second = probabilities[0], np.zeros_like(probabilities[0])
    for plane in probabilities[1:]:
        np.maximum(second, np.minimum(best, plane), out=second)
        best = np.maximum(best, plane)
    return np.asarray(1 - best + second, np.float32)


def suggest_places(
    model: KernelBoost,
    examples: Sequence[Example],
    n_places: int = 5,
    visited: Sequence[Place] = (),
    *,
    cache: SampleCache | None = None,
    cancel: Callable[[], bool] | None = None,
) -> list[Place]:
    """Uncertain, unpainted places that are far from each other and from those `visited`."""
    places, worth = list[Place](), list[float]()
    for example, region in _survey(examples, seed=len(visited)):
        picture = example.picture
        prediction = model.apply(picture.data, picture.axes, picture.spacing, cache=cache)
        doubt = uncertainty(prediction.probabilities(region, cancel=cancel))
        for position, value in _peaks(doubt, example, region):
            places.append(Place(example.image, position))
            worth.append(value)
    scores, chosen = np.array(worth), list[Place]()
    for place in visited:
        scores *= _novelty(places, place)
    while len(chosen) < n_places and scores.any():
        chosen.append(places[scores.argmax()])
        # Other images get their turn, unless this one is far more uncertain.
        same_image = np.array([place.image is chosen[-1].image for place in places])
        scores *= _novelty(places, chosen[-1]) * np.where(same_image, 0.8, 1)
    return chosen


def _survey(examples: Sequence[Example], seed: int) -> Iterator[tuple[Example, Region]]:
    """A bounded number of squares, spread over the images. Small images are covered whole."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(examples))[:_SURVEY_SQUARES]
    for index in order:
        example = examples[index]
        shape = example.picture.label_shape
        sides = plane_chunks(example.picture.label_axes, _SURVEY_SIDE)
        grid = -(-np.array(shape) // sides)
        n_squares = int(grid.prod())
        for square in rng.choice(n_squares, min(n_squares, _SURVEY_SQUARES // len(order)), False):
            centre = np.unravel_index(square, grid) * np.array(sides) + np.array(sides) // 2
            yield example, around(centre.tolist(), sides, shape)


def _peaks(doubt: NDArray[Any], example: Example, region: Region) -> Iterator[tuple[Shape, float]]:
    """The best spot in each small square, and the doubt that a stroke there could settle."""
    axes, corner = example.picture.label_axes, np.array([span.start for span in region])
    points = np.array(points_of(example.scan.strokes)) - corner[:, None]
    painted = np.zeros(doubt.shape, bool)
    painted[tuple(points[:, ((points >= 0) & (doubt.shape > points.T).T).all(0)])] = True
    free = ~ndimage.maximum_filter(painted, plane_chunks(axes, PLACE_SIDE // 4))
    if example.mask:
        free &= example.mask[region]
    worth = ndimage.uniform_filter(
        doubt * free, plane_chunks(axes, PLACE_SIDE // 2), mode="constant"
    )
    worth = worth.clip(0) * free
    for square in tiles(worth.shape, plane_chunks(axes, PLACE_SIDE)):
        part = worth[square]
        peak = np.unravel_index(part.argmax(), part.shape)
        yield tuple((corner + [span.start for span in square] + peak).tolist()), float(part[peak])


def _novelty(places: Sequence[Place], seen: Place) -> NDArray[np.float64]:
    """0 at a place that was seen, rising to 1 far from it."""
    distances = np.array(
        [
            np.linalg.norm(np.subtract(place.position, seen.position))
            if place.image is seen.image
            else np.inf
            for place in places
        ]
    )
    return np.interp(distances, (PLACE_SIDE, 3 * PLACE_SIDE), (0, 1))
