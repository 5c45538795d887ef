"""What a batch is asked to do, and what it reports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class BatchOptions:
    """What to write besides the segmentation, and how to read the images.

    Attributes
    ----------
    table
        One CSV for the folder, with a row for each image and class.
    objects
        A CSV for each image, with a row for each object.
    masks
        A folder of masks that are paired with the images by stem, or one mask for all.
    axes, spacing
        Override what the files state.
    overwrite
        Predict again even the images that are already done.
    """

    probabilities: bool = False
    table: bool = False
    objects: bool = False
    masks: Path | None = None
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    format: Literal["tiff", "zarr"] = "tiff"
    overwrite: bool = False


@dataclass(frozen=True)
class FileResult:
    """`message` is the cause of a failure, or whatever else the user should know."""

    image: Path
    status: Literal["done", "resumed", "failed"]
    message: str = ""
    outputs: tuple[Path, ...] = ()


@dataclass(frozen=True)
class BatchReport:
    results: list[FileResult]
    table: Path | None

    @property
    def failed(self) -> list[FileResult]:
        return [result for result in self.results if result.status == "failed"]


def failure(image: Path, error: Exception) -> FileResult:
    expected = isinstance(error, ValueError | OSError)
    return FileResult(image, "failed", str(error) if expected else repr(error))
