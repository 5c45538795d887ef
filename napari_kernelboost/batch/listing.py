"""Finding the images in folders, and pairing them with labels or masks by stem."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from napari_kernelboost.images.atomic import PathLike
from napari_kernelboost.images.formats.endings import ENDINGS, is_image, is_zarr

_PARTNER_WORD = re.compile(r"[_ .-](labels?|labeling|masks?|strokes|scribbles|truth|segmentation)$")


def find_images(paths: Iterable[PathLike]) -> list[Path]:
    """The files that are named and the images in the folders that are named, each once."""
    found: dict[Path, Path] = {}
    for path in (Path(os.path.abspath(path)) for path in paths):  # noqa: PTH100  keeps links' names
        if not path.exists():
            raise ValueError(f"{path} does not exist.")
        is_folder = path.is_dir() and not is_zarr(path)
        images = sorted(filter(is_image, path.iterdir())) if is_folder else [path]
        if not images:
            raise ValueError(f"{path} holds no images ({', '.join(ENDINGS)}).")
        for image in images:
            found.setdefault(image.parent.resolve() / image.name, image)
    return list(found.values())


def stem(path: Path) -> str:
    return re.sub(r"(?<=.)\.ome$", "", path.stem, flags=re.IGNORECASE)


def folded(name: str) -> str:
    """Equal for names that Windows or macOS take for the same."""
    return unicodedata.normalize("NFC", name).casefold()


class Partners:
    """Label or mask files, named like their image with or without a word such as `_labels`."""

    def __init__(self, paths: Iterable[PathLike]) -> None:
        self.files = find_images(paths)
        self._by_stem, self._by_short_stem = defaultdict(list), defaultdict(list)
        for file in self.files:
            self._by_stem[folded(stem(file))].append(file)
            self._by_short_stem[_PARTNER_WORD.sub("", folded(stem(file)))].append(file)

    def of(self, image: Path) -> Path | None:
        for index in (self._by_stem, self._by_short_stem):
            files = [
                file for file in index.get(folded(stem(image)), []) if not file.samefile(image)
            ]
            if len(files) > 1:
                names = " and ".join(file.name for file in files)
                raise ValueError(f"{names} both belong to {image.name}. Keep one of them.")
            if files:
                return files[0]
        return None


def pair_files(
    images: Iterable[PathLike], labels: Iterable[PathLike]
) -> tuple[dict[Path, Path], list[Path]]:
    """The label file of each image that has one, and the files on either side that have none."""
    images, labels = list(images), list(labels)
    found, partners = find_images(images), Partners(labels)
    named = [Path(path) for path in [*images, *labels]]
    if len(named) == 2 and all(path.is_file() or is_zarr(path) for path in named):
        return {found[0]: partners.files[0]}, []
    pairs = {image: partner for image in found if (partner := partners.of(image))}
    if not pairs:
        raise ValueError(
            f"No label file is named like an image: {found[0].name} needs, for example, "
            f"{stem(found[0])}.png, and the first label file is {partners.files[0].name}."
        )
    owners: dict[Path, Path] = {}
    for image, partner in pairs.items():
        if partner in pairs:
            raise ValueError(f"{partner.name} is both image and labels. Keep them in two folders.")
        if (other := owners.setdefault(partner, image)) != image:
            raise ValueError(f"{partner.name} belongs to both {other} and {image}. Rename one.")
    unpaired = dict.fromkeys([*found, *partners.files])
    return pairs, [file for file in unpaired if file not in pairs and file not in owners]
