import numpy as np
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers
from shapely import Polygon
from skimage.measure import label

from greenseg import _core
from greenseg.outlines import Outlines


@settings(max_examples=200)
@given(
    integers(0, 2**32),
    array_shapes(min_dims=2, max_dims=2, max_side=40),
    arrays(float, 3, elements=integers(1, 6)),
)
def test_contours_are_valid_polygons_and_rasterize_to_original_labels(seed, shape, weights):
    values = np.random.default_rng(seed).choice(3, shape, p=weights / weights.sum())
    labels = label(values, connectivity=1).astype(np.uint32)
    outlines = Outlines(*_core.trace_contours(labels))
    polygons = [Polygon(contours[0], contours[1:]) for contours in outlines]
    assert all(polygon.is_valid for polygon in polygons)
    assert [polygon.area for polygon in polygons] == np.bincount(labels.ravel())[1:].tolist()
    rasterized = np.zeros_like(labels)
    _core.fill_contours(rasterized, outlines.ids, outlines.starts, outlines.vertices)
    np.testing.assert_array_equal(rasterized, labels)
