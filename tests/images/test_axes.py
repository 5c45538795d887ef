import pytest

from napari_kernelboost.images.axes import check_axes, infer_axes, label_shape


@pytest.mark.parametrize(
    ("image", "labels", "axes"),
    [
        ((20, 30), (20, 30), "YX"),
        ((20, 30, 3), (20, 30), "YXC"),
        ((20, 30, 1), (20, 30), "YXC"),
        ((4, 20, 30), (20, 30), "CYX"),
        ((3, 20, 30), (3, 20, 30), "ZYX"),
        ((5, 2, 20, 30), (5, 20, 30), "ZCYX"),
        ((1, 1, 20, 30), (1, 20, 30), "CZYX"),
        ((1, 5, 20, 30), (1, 5, 20, 30), "TZYX"),
        ((5, 1, 20, 30, 2), (5, 1, 20, 30), "ZTYXC"),
    ],
)
def test_axes_follow_from_the_two_shapes(image, labels, axes):
    assert infer_axes(image, labels) == axes
    assert label_shape(image, axes) == labels


@pytest.mark.parametrize(
    ("image", "labels", "message"),
    [
        ((3, 3, 20, 30), (3, 20, 30), "pass axes='CZYX' or axes='ZCYX'"),
        ((4, 5, 20, 30), (4, 5, 20, 30), "Time and depth"),
        ((20, 30), (30, 20), "does not match"),
        ((20, 30), (20, 30, 3), "does not match"),
        ((20, 3), (20,), "2 to 4 axes"),
    ],
)
def test_unclear_shapes_get_a_message(image, labels, message):
    with pytest.raises(ValueError, match=message):
        infer_axes(image, labels)


def test_axes_are_checked():
    assert check_axes("cyx", (1, 2, 3)) == "CYX"
    for wrong in ("YX", "YYX", "ZCY", "YXS", "", ["C", "Y", "X"], 3):
        with pytest.raises(ValueError, match="axes="):
            check_axes(wrong, (1, 2, 3))
