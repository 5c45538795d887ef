"""A model's filters, ranked. Records are made on demand, since there can be thousands."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from napari_kernelboost.engine import filters
from napari_kernelboost.engine.loops.records import Doubles, Floats, Integers
from napari_kernelboost.engine.stage import Stage
from napari_kernelboost.inspection.paths import Paths
from napari_kernelboost.inspection.subject import Channel, Subject


@dataclass(frozen=True)
class Filter:
    """One learned kernel. Its response is the sum of `kernel` times the plane under it."""

    rank: int  # 1 for the most important of the model
    importance: float  # its share of the model's
    label: int  # the class that a high response speaks for
    stage: int
    channels: tuple[Channel, ...]
    plane: str
    scale: float  # the plane's detail is about this many pixels across
    size: tuple[float, ...]  # of its window: slices, and pixels in y and x
    kernel: Floats = field(repr=False, compare=False)  # (channels, z, y, x)
    origin: tuple[int, ...]  # (z, y, x) of the first tap, from the classified pixel
    step: tuple[int, ...]  # (z, y, x) between taps
    reach: tuple[int, ...] = field(repr=False)  # (z, y, x) of the patch, from its centre
    number: int = field(repr=False)  # among its stage's kernels

    @property
    def main_channel(self) -> int:
        """The place in `channels` of the one that it weighs most."""
        return int(np.abs(self.kernel).sum((1, 2, 3)).argmax())


class Catalogue:
    """One row a filter in each array, the most important first."""

    def __init__(self, subject: Subject) -> None:
        self.subject, stages = subject, subject.model.stages
        self.paths = [Paths.of(stage) for stage in stages]
        columns = zip(*(self._columns(number) for number in range(len(stages))), strict=True)
        importances, *others = map(np.concatenate, columns)
        order = np.argsort(-importances, kind="stable")
        self.importances: Doubles = importances[order] / (importances.sum() or 1)
        self.stages, self.numbers, self.labels, self.planes, self.scales, self.channel_shares = (
            column[order] for column in others
        )
        counts = np.cumsum([len(stage.biases) for stage in stages])
        self.rows: list[Integers] = np.split(np.argsort(order), counts[:-1])  # of each stage's
        self._grids: dict[tuple[int, int], tuple[Integers, Integers]] = {}

    def _columns(self, number: int) -> tuple[NDArray[Any], ...]:
        stage, subject = self.subject.model.stages[number], self.subject
        kernels, count, n_channels = stage.kernels, len(stage.biases), len(subject.channels)
        planes = filters.first_planes(kernels)
        cells = np.repeat(np.arange(count) * n_channels, filters.sizes(kernels))
        cells += self._channel_places(stage)[kernels.planes]
        sizes = np.bincount(cells, np.abs(kernels.weights) + 1e-30, count * n_channels)
        sizes = sizes.reshape(count, n_channels)
        return (
            stage.forest.importances(count).sum(0),
            np.full(count, number),
            np.arange(count),
            np.array(subject.labels)[self.paths[number].favoured_classes()],
            np.array(stage.planes.kinds)[planes],
            2.0 ** stage.planes.levels[planes] * subject.pixel_size,
            sizes / sizes.sum(1, keepdims=True),
        )

    def _channel_places(self, stage: Stage) -> Integers:
        """For each plane, its channel's place among the subject's."""
        return np.minimum(stage.planes.channels, len(self.subject.channels) - 1)

    def record(self, row: int) -> Filter:
        number, own = int(self.stages[row]), int(self.numbers[row])
        stage, size = self.subject.model.stages[number], self.subject.pixel_size
        taps = filters.take(stage.kernels, np.array([own]))
        step, reach = self._grid(number, int(stage.planes.levels[taps.planes[0]]))
        planes, layers = np.unique(taps.planes, return_inverse=True)
        origin = taps.offsets.min(0)
        places = (taps.offsets - origin) // step
        kernel = np.zeros((len(planes), *(places.max(0) + 1)), np.float32)
        np.add.at(kernel, (layers, *places.T), taps.weights)
        depth, height, width = (kernel.shape[1:] * step).tolist()
        channels = self.subject.channels
        return Filter(
            rank=row + 1,
            importance=float(self.importances[row]),
            label=int(self.labels[row]),
            stage=number,
            channels=tuple(channels[place] for place in self._channel_places(stage)[planes]),
            plane=str(self.planes[row]),
            scale=float(self.scales[row]),
            size=(depth - int(step[0]) + 1, height * size, width * size),
            kernel=kernel,
            origin=tuple(origin.tolist()),
            step=tuple(step.tolist()),
            reach=tuple(reach.tolist()),
            number=own,
        )

    def record_of(self, stage: int, kernel: int) -> Filter:
        return self.record(int(self.rows[stage][kernel]))

    def _grid(self, number: int, level: int) -> tuple[Integers, Integers]:
        """The step between the taps of a stage's kernels of one scale, and how far they reach."""
        if (number, level) not in self._grids:
            stage = self.subject.model.stages[number]
            alike = stage.planes.levels[stage.kernels.planes] == level
            sample = 1 << int(stage.planes.graph.shifts[stage.kernels.planes[alike.argmax()], 0])
            step, reach = np.array([1, sample, sample]), np.array([0, sample, sample])
            for axis in range(3):
                distances = np.flatnonzero(np.bincount(abs(stage.kernels.offsets[alike, axis])))
                step[axis] = np.gcd.reduce(distances) or step[axis]
                reach[axis] = distances[-1] or reach[axis]
            if (mean := self.subject.mean_plane) is not None:
                step[:], reach[1:] = 1, np.array(mean.shape) // 2
            self._grids[number, level] = step, reach
        return self._grids[number, level]

    def channel_place(self, channel: Channel) -> int:
        channels = self.subject.channels
        if channel not in channels:
            raise ValueError(f"channel={channel!r} is not one that the model reads, {channels}.")
        return channels.index(channel)


class FilterList(Sequence[Filter]):
    """Some of a model's filters, in order."""

    def __init__(self, catalogue: Catalogue, rows: Integers) -> None:
        self._catalogue, self._rows = catalogue, rows

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Filter: ...
    @overload
    def __getitem__(self, index: slice) -> "FilterList": ...
    def __getitem__(self, index: int | slice) -> "Filter | FilterList":
        if isinstance(index, slice):
            return FilterList(self._catalogue, self._rows[index])
        return self._catalogue.record(int(self._rows[index]))

    def __repr__(self) -> str:
        return f"<{len(self)} filters>"

    @property
    def ranks(self) -> Integers:
        return self._rows + 1

    @property
    def importance(self) -> float:
        """Their share of the model's, together."""
        return float(self._catalogue.importances[self._rows].sum())
