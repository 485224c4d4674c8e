import numpy as np
import pytest
from skimage.measure import label, regionprops
from skimage.morphology import convex_hull_image

import greenseg
from greenseg.synthetic import draw_tile


@pytest.mark.parametrize("fixture_name", ["tile", "real_tile"])
def test_measurements_match_scikit_image(he, fixture_name, request):
    rgb = request.getfixturevalue(fixture_name)
    result = he.segment(rgb, 0.25)
    stains = np.array([[563, 720, 406], [216, 801, 558]], float)
    unmixing_matrix = np.linalg.pinv(stains / np.linalg.norm(stains, axis=1, keepdims=True))
    regions = regionprops(result.labels, -np.log10((rgb + 1.0) / 256) @ unmixing_matrix)
    assert len(regions) == result.count > 10
    for region, row in zip(regions, result.measurements, strict=True):
        assert row["id"] == region.label
        assert row["area_px"] == region.area
        assert (row["y_px"] - 0.5, row["x_px"] - 0.5) == pytest.approx(region.centroid)
        assert row["perimeter_px"] == pytest.approx(region.perimeter_crofton)
        assert row["major_axis_px"] == pytest.approx(region.axis_major_length)
        assert row["minor_axis_px"] == pytest.approx(region.axis_minor_length, abs=1e-6)
        optical_densities = (row["haematoxylin_od"], row["eosin_od"])
        assert optical_densities == pytest.approx(region.intensity_mean, abs=1e-3)
        if region.axis_minor_length > 1:
            hull = convex_hull_image(region.image, offset_coordinates=False)
            assert row["solidity"] == pytest.approx(region.area / hull.sum())


def test_labels_are_connected_and_numbered_in_raster_order(model, real_image):
    labels = model.segment(real_image).labels
    np.testing.assert_array_equal(label(labels, connectivity=1), labels)


def test_micrometer_columns_require_known_pixel_size(he, tile):
    measurements = he.segment(tile, pixel_size_um=0.3).measurements
    np.testing.assert_allclose(measurements["area_um2"], measurements["area_px"] * 0.09)
    np.testing.assert_allclose(measurements["perimeter_um"], measurements["perimeter_px"] * 0.3)
    for result in (he.segment(tile), he.segment(tile, diameter_px=22)):
        assert result.count > 0 and result.pixel_size_um is None
        assert np.isnan(result.measurements["area_um2"]).all()


def test_ids_do_not_overflow_16_bits():
    he = greenseg.load("he-fast")
    downsampled = draw_tile(512, 512, nuclei=250)[0].reshape(128, 4, 128, 4, 3).mean(axis=(1, 3))
    result = he.segment(np.tile(downsampled.astype(np.uint8), (20, 20, 1)), pixel_size_um=1)
    assert result.labels.max() == result.count == len(np.unique(result.labels)) - 1 > 2**16
