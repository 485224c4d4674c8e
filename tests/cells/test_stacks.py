import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from skimage.measure import regionprops

import greenseg
from greenseg.evaluate.metrics import compute_scores
from greenseg.io.image_file import read_image
from greenseg.model_format.codec import decode_model, encode_model
from greenseg.synthetic import draw_stack
from greenseg.train import fit_linking


@pytest.fixture(scope="module")
def synthetic_stack():
    return draw_stack()


def write_stack(path, pixels, axes="ZYX", **extra_metadata):
    metadata = {"axes": axes, "unit": "um", "spacing": 1.5} | extra_metadata
    tifffile.imwrite(path, pixels, imagej=True, resolution=(2, 2), metadata=metadata)
    return path


@pytest.mark.parametrize(
    "transform",
    [
        np.asarray,
        lambda s: s[::2],
        lambda s: s.repeat(3, 0),
        pytest.param(lambda s: s.repeat(2, 1).repeat(2, 2), marks=pytest.mark.slow),
    ],
    ids=["unchanged", "coarse steps", "fine steps", "enlarged"],
)
def test_synthetic_nuclei_are_detected_with_correct_volumes(fluo, synthetic_stack, transform):
    stack, truth = map(transform, synthetic_stack)
    result = fluo.segment_stack(stack)
    assert compute_scores(truth, result.labels)["f1"] >= 0.95 and result.warnings == []
    assert np.sum(result.labels > 0) == pytest.approx(np.sum(truth > 0), rel=0.2)


def test_nuclei_touching_along_z_are_separated(fluo):
    z, y, x = np.ogrid[:30, :80, :80]
    ellipsoids = [
        ((z - center_z) / 5.2) ** 2 + ((y - 40) / 11) ** 2 + ((x - 40) / 11) ** 2 < 1
        for center_z in (9, 19)
    ]
    stack = (
        np.random.default_rng(0).poisson(100 + 500 * (ellipsoids[0] | ellipsoids[1])).astype("u2")
    )
    np.testing.assert_allclose(
        fluo.segment_stack(stack).measurements["z_px"], [9.5, 19.5], atol=0.7
    )


def test_3d_measurements_match_scikit_image(fluo, synthetic_stack, rng):
    stack = np.stack(
        [rng.integers(0, 900, synthetic_stack[0].shape, "u2"), synthetic_stack[0]], axis=1
    )[3:]
    result = fluo.segment_stack(
        stack, 0.5, 2, axes="ZCYX", channel_names=["GFP", "DAPI"], positive="GFP>450"
    )
    table = result.measurements
    regions = regionprops(result.labels, stack[:, 0])
    assert [region.label for region in regions] == list(table["id"]) and result.channel == 1
    for region, row in zip(regions, table, strict=True):
        np.testing.assert_allclose(
            [row["z_um"] / 2, row["y_px"], row["x_px"]], np.add(region.centroid, 0.5)
        )
        assert row["volume_um3"] == region.area * 0.5 and row["last_z"] == region.bbox[3] - 1
        actual = [row[f"{statistic}_intensity_GFP"] for statistic in ("mean", "std", "max")]
        np.testing.assert_allclose(
            actual, [region.intensity_mean, region.intensity_std, region.intensity_max]
        )
        assert row["positive"] == (region.intensity_mean > 450)
        assert row["touches_border"] == (
            min(region.bbox) == 0 or (region.bbox[3:] == np.array(result.shape)).any()
        )
    assert table["touches_border"].any()


def test_3d_labels_are_independent_of_thread_count_and_instruction_set(
    fluo, synthetic_stack, instruction_set, monkeypatch
):
    actual = fluo.segment_stack(synthetic_stack[0][:12], diameter_px=18, threads=3).labels
    monkeypatch.delenv("GREENSEG_ISA")
    np.testing.assert_array_equal(
        actual, fluo.segment_stack(synthetic_stack[0][:12], diameter_px=18, threads=1).labels
    )


@pytest.mark.parametrize("shape", [(2, 1, 1), (3, 2, 90), (20, 100, 100)])
def test_noise_and_degenerate_stacks_have_no_objects(fluo, rng, shape):
    result = fluo.segment_stack(rng.poisson(200, shape).astype("u2"))
    assert result.count == 0 and result.labels.shape == shape and not result.labels.any()


def test_invalid_stack_or_model_is_rejected(fluo, he, synthetic_stack):
    for model, stack, message in (
        (fluo, synthetic_stack[0][:1], "at least 2 planes"),
        (fluo, [synthetic_stack[0][0], synthetic_stack[0][1, :50]], "planes differ"),
        (he, synthetic_stack[0], "cannot link planes"),
    ):
        with pytest.raises(ValueError, match=message):
            model.segment_stack(stack)


def test_command_writes_label_stack_per_time_point(run_command, fluo, synthetic_stack):
    path = write_stack("a.tif", np.stack([synthetic_stack[0], synthetic_stack[0][::-1]]), "TZYX")
    status, lines, _ = run_command(
        "run", path, "--plane", "3d", "--json", "--export", "labels,csv,overlay,report,table"
    )
    records = [*map(json.loads, lines)]
    expected = fluo.segment_stack(synthetic_stack[0], 0.5, 1.5)
    assert status == 0
    assert [(record["t"], record["z"], record["count"]) for record in records] == [
        (0, None, 20),
        (1, None, 20),
    ]
    labels = records[0]["outputs"]["labels"]
    np.testing.assert_array_equal(tifffile.imread(labels), expected.labels)
    header = read_image(Path(labels), 0).header
    assert (header.pixel_size_um, header.z_step_um) == ((0.5, 0.5), 1.5)
    table = np.genfromtxt("greenseg-out/a-plane0.csv", delimiter=",", names=True)
    np.testing.assert_allclose(table["volume_um3"], expected.measurements["volume_um3"])
    assert records[0]["median_volume_um3"] == np.median(table["volume_um3"])
    assert len(Path("greenseg-out/objects.csv").read_text().splitlines()) == 41
    assert run_command("run", path, "--plane", "3d", "--export", "geojson")[0] == 2


def test_maximum_projection_is_segmented_per_time_point(run_command, fluo, synthetic_stack):
    pixels = np.stack([synthetic_stack[0][:12], synthetic_stack[0][-12:]])
    assert (
        run_command(
            "run", write_stack("a.tif", pixels, "TZYX"), "--plane", "max", "--model", "fluo"
        )[0]
        == 0
    )
    for t, stack in enumerate(pixels):
        actual = tifffile.imread(f"greenseg-out/a-plane{t}.labels.tif")
        np.testing.assert_array_equal(actual, fluo.segment(stack.max(axis=0), 0.5).labels)


def test_per_plane_and_channel_files_are_grouped_into_one_stack(run_command, fluo, synthetic_stack):
    Path("in").mkdir()
    for z, plane in enumerate(synthetic_stack[0][:14]):
        for channel in (0, 1):
            tifffile.imwrite(f"in/egg_z{z}_ch0{channel}.tif", plane // (1 + channel))
    argv = "run", "in", "--plane", "3d", "--channel", 0, "--json"
    (record,) = map(json.loads, run_command(*argv, "--pixel-size", 0.5, "--z-step", 2)[1])
    expected = fluo.segment_stack(synthetic_stack[0][:14], 0.5, 2, channel=0)
    np.testing.assert_array_equal(tifffile.imread("greenseg-out/egg.labels.tif"), expected.labels)
    assert record["channels"] == 2
    assert record["median_volume_um3"] == expected.summary["median_volume_um3"]
    Path("in/egg_z3_ch01.tif").unlink()
    assert "no file for channel ch01 of plane 3" in run_command(*argv)[2][0]


def test_linking_is_trained_and_evaluated(run_command, fluo, monkeypatch):
    monkeypatch.setattr(fit_linking, "_AUGMENTED_STACK_COUNT", 4)
    monkeypatch.setattr(fit_linking, "_SYNTHETIC_STACK_COUNT", 2)
    for seed, name in enumerate(("training", "held_out")):
        for subdirectory, pixels in zip(
            ("images", "labels"), draw_stack(24, 100, 14, seed), strict=True
        ):
            Path(name, subdirectory).mkdir(parents=True)
            write_stack(f"{name}/{subdirectory}/a.tif", pixels.astype("u2"))
    assert run_command("train", "training", "--stacks")[0] == 0
    assert (
        json.loads(run_command("evaluate", "held_out", "--model", "stacks.gsm", "--json")[1][0])[
            "f1"
        ]
        > 0.85
    )
    trained_model = greenseg.load("stacks.gsm")
    assert (
        encode_model(decode_model(trained_model)) == trained_model.file_content != fluo.file_content
    )


def test_f1_on_held_out_embryos_reaches_minimum(run_command, data_directory):
    assert (
        json.loads(run_command("evaluate", data_directory / "embryo3d/test", "--json")[1][0])["f1"]
        >= 0.8
    )


def test_z_step_is_read_from_vendor_file(data_directory):
    assert read_image(data_directory / "files/cluster.nd2", 0).header.z_step_um == pytest.approx(
        0.5
    )
