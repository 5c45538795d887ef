import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from napari_kernelboost.images.frames import Frame
from napari_kernelboost.images.normalisation import Normalisation
from napari_kernelboost.images.statistics import clearest, measure

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def normalised(image, painted):
    reference = clearest([measure(Frame(painted, "YX"))])
    own = measure(Frame(image, "YX")).like(reference)
    return Normalisation.of(own, reference).apply(image[None])[0]


@pytest.fixture
def image(blobs):
    return blobs()[0].astype(float)


def test_the_painted_image_is_standardised(image):
    assert_allclose(normalised(image, image), (image - image.mean()) / image.std(), atol=0.02)


@pytest.mark.parametrize(
    ("gain", "offset", "dtype"),
    [
        (1, 0, "u1"),
        (1, -128, "i1"),
        (200, 1000, ">u2"),
        (1, 2**40, "i8"),
        (2**55, 0, "u8"),
        (1 / 256, 0, "f2"),
        (1e-30, 0, "f4"),
        (1e36, 0, ">f4"),
        (1e-300, 0, "f8"),
        (1e305, 0, "f8"),
        (1e-3, 1e6, "f8"),
    ],
)
def test_brightness_and_type_do_not_matter(image, gain, offset, dtype):
    copy = (image * gain + offset).astype(dtype)
    assert_allclose(normalised(copy, image), normalised(image, image), atol=1e-4)
    assert_allclose(normalised(image, copy), normalised(image, image), atol=1e-4)


@pytest.mark.parametrize("noise", [0, 3, 15])
def test_an_empty_field_keeps_the_level_of_the_background(image, noise):
    empty = np.random.default_rng(0).normal(80, noise, image.shape)
    assert abs(normalised(empty, image) - (empty - image.mean()) / image.std()).mean() < 0.25


@pytest.mark.parametrize(("gain", "offset"), [(0.1, 0), (2, 0), (256, 0), (1, 1000), (1, -80)])
def test_an_empty_field_at_another_exposure_is_background_too(image, gain, offset):
    empty = np.random.default_rng(0).normal(80, 15, image.shape)
    assert (
        abs(normalised(gain * empty + offset, image).mean() - normalised(empty, image).mean()) < 0.3
    )


@pytest.mark.parametrize("hot", [65535, -1e30, np.finfo(float).max, np.inf, np.nan])
@pytest.mark.parametrize("scene", ["blobs", "noise", "blank"])
def test_a_hot_pixel_changes_no_other(image, scene, hot):
    noise = np.random.default_rng(0).normal(80, 15, image.shape)
    clean = {"blobs": image, "noise": noise, "blank": np.full(image.shape, 80.0)}[scene]
    spoilt = clean.copy()
    spoilt[0, 3] = hot
    found = normalised(spoilt, image)
    assert np.isfinite(found).all()
    assert_allclose(found[1:], normalised(clean, image)[1:], atol=0.01)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_largest_float_is_missing_like_the_infinity_that_it_stands_for(image, dtype):
    image = image.astype(dtype)
    image[:8, :8], image[-8:, :8] = np.inf, -np.inf
    assert_allclose(normalised(np.nan_to_num(image), image), normalised(image, image))


def test_a_few_small_objects_on_a_blank_background_are_standardised():
    image = np.zeros((150, 150))
    image[5:8, 5:8] = 1e-9
    assert normalised(image, image).max() > 1
    assert_allclose(normalised(image * 1e12, image), normalised(image, image), rtol=1e-5)


@pytest.mark.parametrize("value", [0, 1e-310, 7, 1e300, np.nan])
@pytest.mark.parametrize("shape", [(1, 1), (9, 1), (9, 9)])
def test_a_constant_channel_becomes_zero(shape, value):
    assert not normalised(np.full(shape, value), np.full(shape, value)).any()


def test_each_channel_takes_its_clearest_image_as_the_reference(image):
    empty = np.random.default_rng(0).normal(80, 15, image.shape)
    measured = [
        measure(Frame(np.array(pair), "CYX")) for pair in ([image, empty], [empty, 2 * image])
    ]
    assert_allclose(clearest(measured).centre, [image.mean(), 2 * image.mean()], rtol=0.01)


@pytest.mark.parametrize("pad", [lambda i: np.pad(i, 30), lambda i: ndimage.rotate(i, 30, order=0)])
@pytest.mark.parametrize("offset", [200, -45], ids=["bright", "with black pixels"])
def test_zero_padding_is_left_out_of_new_and_of_painted_images(image, pad, offset):
    image = (image + offset).clip(0)
    plain, is_inside = normalised(image, image), pad(np.ones_like(image)) > 0
    assert_allclose(normalised(pad(image), image)[is_inside], pad(plain)[is_inside], atol=0.1)
    assert_allclose(normalised(image, pad(image)), plain, atol=0.1)


def test_a_background_of_zeros_is_no_padding(blobs):
    image, truth = blobs()
    for zeroed in (image.clip(100) - 100, image * (truth == 2)):
        assert not measure(Frame(zeroed, "YX")).is_padded


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (3, 0), (0.2, 500)])
@pytest.mark.parametrize("covered", [0.03, 0.7, 0.9])
def test_a_sparse_or_crowded_field_is_scaled_like_the_painted_one(image, covered, gain, offset):
    rng = np.random.default_rng(1)
    pattern = ndimage.gaussian_filter(rng.normal(size=(120, 120)), 3)
    field = rng.normal(80 + 80 * (pattern > np.quantile(pattern, 1 - covered)), 15)
    found = normalised(gain * field + offset, image)
    assert abs(found - (field - image.mean()) / image.std()).mean() < 0.45  # as training varies it


def test_shading_is_told_from_structure(image):
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in image.shape), indexing="ij")
    noise = np.random.default_rng(0).normal(80, 15, image.shape)
    for light in (40 * x, 40 * (x + y), -40 * (x**2 + y**2)):
        assert measure(Frame(noise + light, "YX")).whole.shading > 0.95
    assert measure(Frame(image, "YX")).whole.shading < 0.2


@pytest.mark.parametrize("gain", [1, 5])
def test_a_bright_fibre_does_not_dim_the_rest(blobs, gain):
    image = blobs((300, 300))[0].astype(float)
    fibre = 500 * np.exp(-(((np.arange(300) - 280) / 10) ** 2))
    clean = normalised(image, image)[:, :240]
    assert_allclose(normalised(gain * (image + fibre), image)[:, :240], clean, atol=0.4)
