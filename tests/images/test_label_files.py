import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_kernelboost.images.label_files import read_labels

LABELS = np.random.default_rng(0).integers(0, 3, (20, 30), np.uint8)
COLORS = np.array([[0, 0, 0], [0, 0, 255], [255, 0, 0]], np.uint8)


def with_palette(indices, palette):
    picture = Image.fromarray(np.asarray(indices, np.uint8)).convert("P")
    picture.putpalette(np.asarray(palette, np.uint8).tobytes())
    return picture


PICTURES = {
    "grey": Image.fromarray(LABELS),
    "grey as RGB": Image.fromarray(LABELS).convert("RGB"),
    "grey and alpha": Image.fromarray(LABELS).convert("LA"),
    "palette": with_palette(LABELS, COLORS[[0, 2, 1]]),
    "palette of greys for show": with_palette(LABELS, [[0] * 3, [128] * 3, [255] * 3]),
    "palette of the values": with_palette(2 - LABELS, [[2] * 3, [1] * 3, [0] * 3]),
    "colour": Image.fromarray(COLORS[LABELS]),
    "colour on glass": Image.fromarray(
        np.dstack([COLORS[LABELS] | 7, np.uint8(255) * (LABELS > 0)])
    ),
}


@pytest.mark.parametrize("kind", PICTURES)
@pytest.mark.parametrize("ending", [".png", ".tif"])
def test_labels_are_the_same_however_they_were_saved(tmp_path, kind, ending):
    PICTURES[kind].save(tmp_path / f"a{ending}")
    labels = read_labels(tmp_path / f"a{ending}", LABELS.shape)
    np.testing.assert_array_equal(labels, LABELS, strict=True)


def test_one_colour_is_one_label_in_every_file(tmp_path):
    Image.fromarray(COLORS[LABELS]).save(tmp_path / "both.png")
    Image.fromarray(COLORS[LABELS & 2]).save(tmp_path / "red.png")
    with_palette(2 - LABELS, COLORS[::-1]).save(tmp_path / "reordered.png")
    colors = {}
    for name, expected in [("both", LABELS), ("red", LABELS & 2), ("reordered", LABELS)]:
        np.testing.assert_array_equal(
            read_labels(tmp_path / f"{name}.png", colors=colors), expected
        )
    assert colors == {1: "#0000ff", 2: "#ff0000"}


def test_a_colour_that_is_no_class_is_refused_when_classes_are_fixed(tmp_path):
    Image.fromarray(COLORS[LABELS]).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="#ff0000"):
        read_labels(tmp_path / "a.png", colors={1: "#0000ff"}, add_colors=False)


def test_labels_are_arranged_like_their_image(tmp_path, lazy_files):
    stack = np.arange(2 * 5 * 6 * 7, dtype=np.uint8).reshape(2, 5, 6, 7)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    labels = read_labels(tmp_path / "a.tif", (5, 2, 6, 7), "ZCTYX")
    np.testing.assert_array_equal(labels, stack.swapaxes(0, 1))


@pytest.mark.parametrize(
    ("name", "pixels", "cause"),
    [
        ("a.png", LABELS.T, r"a.png: Its shape is \(30, 20\)"),
        ("a.jpg", LABELS, "JPEG"),
        ("a.tif", np.float32(LABELS / 2), "whole numbers"),
        ("a.png", np.random.default_rng(0).integers(0, 255, (20, 30, 3), np.uint8), "hard brush"),
        ("a.png", ~COLORS[LABELS * (np.arange(30) < 5)], "White may be"),
    ],
)
def test_unusable_labels_name_the_cause(tmp_path, name, pixels, cause):
    Image.fromarray(pixels).save(tmp_path / name)
    with pytest.raises(ValueError, match=cause):
        read_labels(tmp_path / name, LABELS.shape)
