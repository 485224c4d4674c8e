import ctypes as c
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import greenseg
from greenseg.synthetic import draw_cells, draw_field, draw_immunostain, draw_stack

pytestmark = pytest.mark.external

ROOT = Path(__file__).parents[2]
GREY8, GREY16, RGB8, BGR8, RGBX8, BGRX8, RGB16 = range(7)
OK, BAD_ARGUMENT, BAD_MODEL, BAD_FILE = range(4)


class Frame(c.Structure):
    _fields_ = (
        ("pixels", c.c_void_p),
        ("width", c.c_int32),
        ("height", c.c_int32),
        ("stride", c.c_ssize_t),
        ("format", c.c_int32),
    )


class Ring(c.Structure):
    _fields_ = (("id", c.c_uint32), ("count", c.c_uint32), ("corners", c.POINTER(c.c_int32)))


class Region(c.Structure):
    _fields_ = (
        ("corners", c.c_void_p),
        ("sizes", c.c_void_p),
        ("rings", c.c_size_t),
        ("excluded", c.c_int32),
    )


class Summary(c.Structure):
    STATISTICS = (
        "median_area_px",
        "tissue_area_mm2",
        "nuclei_per_mm2",
        "positive_percent",
        "h_score",
    )
    _fields_ = (
        ("count", c.c_int64),
        *((name, c.c_double) for name in STATISTICS),
        ("classes", c.POINTER(c.c_int64)),
    )


class Cost(c.Structure):
    _fields_ = (
        ("counts", c.c_uint64 * 3),
        ("cpu_s", c.c_double),
        ("energy_j", c.c_double),
        ("method", c.c_char_p),
        ("carbon_g", c.c_double),
    )


@pytest.fixture(scope="module")
def library(install_library):
    lib = c.CDLL(
        os.environ.get("GREENSEG_TEST_LIBRARY") or install_library("native") / "lib/libgreenseg.so"
    )
    for name in ("version", "message", "code_path", "model_card", "column_name", "warning"):
        getattr(lib, f"greenseg_{name}").restype = c.c_char_p
    lib.greenseg_measurements.restype = c.POINTER(c.c_double)
    lib.greenseg_get_cost.restype = c.POINTER(Cost)
    lib.greenseg_get_summary.restype = c.POINTER(Summary)
    lib.greenseg_model_class.restype = c.c_char_p
    return lib


class Session:
    def __init__(self, library, model):
        self.library = library
        self.handle = c.c_void_p()
        handle = c.c_void_p()
        assert (
            library.greenseg_model_open_memory(
                model.file_content, c.c_size_t(model.file_bytes), c.byref(handle)
            )
            == OK
        )
        assert json.loads(library.greenseg_model_card(handle)) == model.card
        names = [
            library.greenseg_model_class(handle, c.c_size_t(i))
            for i in range(len(model.classes) + 1)
        ]
        assert names == [*(name.encode() for name in model.classes), None]
        assert library.greenseg_session_create(handle, c.byref(self.handle)) == OK
        library.greenseg_model_close(handle)

    def __del__(self):
        self.library.greenseg_session_destroy(self.handle)

    def __call__(self, name, *arguments):
        return getattr(self.library, f"greenseg_{name}")(self.handle, *arguments)

    def segment(self, pixels, pixel_format, /, capacity=None, **overrides):
        frame = Frame(pixels.ctypes.data, *pixels.shape[1::-1], pixels.strides[0], pixel_format)
        for name, value in overrides.items():
            setattr(frame, name, value)
        self.labels = np.full(pixels.shape[:2], 99, np.uint32)
        return self(
            "segment", c.byref(frame), self.labels.ctypes, c.c_size_t(capacity or self.labels.size)
        )


def test_labels_measurements_outlines_and_cost_match_python(library, model, synthetic_image):
    session = Session(library, model)
    expected = model.segment(synthetic_image, threads=1)
    assert (
        session.segment(
            synthetic_image, RGB8 if synthetic_image.ndim == 3 else synthetic_image.itemsize - 1
        )
        == OK
    )
    np.testing.assert_array_equal(session.labels, expected.labels)
    names = [session("column_name", c.c_size_t(i)) for i in range(session("column_count") + 1)]
    assert names == [*(column.name.encode() for column in expected.schema.columns), None]
    np.testing.assert_array_equal(
        np.ctypeslib.as_array(session("measurements"), (session("count"), len(names) - 1)),
        expected.values,
    )
    rings = c.POINTER(Ring)()
    count = c.c_size_t()
    assert session("outlines", session.labels.ctypes, c.byref(rings), c.byref(count)) == OK
    actual = [(ring.id, ring.corners[: 2 * ring.count]) for ring in rings[: count.value]]
    assert actual == [
        (object_id, ring.ravel().tolist()) for object_id, ring in expected.outlines.iter_contours()
    ]
    cost = session("get_cost").contents
    assert list(cost.counts) == [expected.cost[key] for key in ("flops", "integer_ops", "bytes")]
    assert cost.method.decode() == expected.cost["energy_method"] and cost.carbon_g > 0


@pytest.mark.parametrize("name", ["he", "ihc"])
def test_classes_grades_and_regions_match_python_measurements_and_summary(library, tile, name):
    model = greenseg.load(name)
    is_he = name == "he"
    rgb = tile if is_he else draw_immunostain()[0]
    session = Session(library, model)
    ring = np.array([(10.0, 5), (250, 20), (90, 190)])
    sizes = np.array([3], np.uint32)
    assert session("set_scale", c.c_double(0.25), c.c_double(0)) == OK
    assert (session("set_classes", 1) == OK) == is_he
    assert (
        session("set_positive", None, np.array([0.1, 0.3, 2]).ctypes, c.c_size_t(3)) == OK
    ) != is_he
    for invalid_region in (Region(None, sizes.ctypes.data, 1), Region(ring.ctypes.data, None, 0)):
        assert session("set_regions", c.byref(invalid_region), c.c_size_t(1)) == BAD_ARGUMENT
    assert (
        session(
            "set_regions", c.byref(Region(ring.ctypes.data, sizes.ctypes.data, 1)), c.c_size_t(1)
        )
        == OK
    )
    assert session.segment(rgb, RGB8) == OK
    expected = model.segment(
        rgb, 0.25, classes=is_he, positive=None if is_he else (0.1, 0.3, 2), regions={"a": ring}
    )
    np.testing.assert_array_equal(
        np.ctypeslib.as_array(session("measurements"), expected.values.shape), expected.values
    )
    for region in (-1, 0):
        actual = session("get_summary", c.c_ssize_t(region)).contents
        for key in ("count", *Summary.STATISTICS):
            np.testing.assert_equal(getattr(actual, key), expected.summary.get(key, np.nan))
        assert (actual.classes[:3] if actual.classes else []) == [
            *expected.summary.get("class_counts", {}).values()
        ]
    assert not session("get_summary", c.c_ssize_t(1)) and not session(
        "get_summary", c.c_ssize_t(-2)
    )


def make_gray_frames(planes):
    frames = [Frame(p.ctypes.data, *p.shape[::-1], p.strides[0], GREY16) for p in planes]
    return (Frame * len(frames))(*frames), c.c_size_t(len(frames))


def test_five_channel_frame_with_ring_matches_python(library, fluo):
    pixels = draw_cells(200, 12)[0][..., [2, 1, 2, 0, 1]]
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
    session = Session(library, fluo)
    expected = fluo.segment(pixels, channel=3, ring=4, positive="ratio_1>2")
    labels = np.empty_like(expected.labels)
    size = c.c_size_t(expected.labels.size)
    assert session("set_channel", 3) == session("set_ring", c.c_double(4)) == OK
    assert session("set_positive", b"ratio_1", c.byref(c.c_double(2)), c.c_size_t(1)) == OK
    assert session("segment_channels", *make_gray_frames(planes), labels.ctypes, size) == OK
    np.testing.assert_array_equal(
        np.ctypeslib.as_array(session("measurements"), expected.values.shape), expected.values
    )
    assert (
        session("cell_labels", labels.ctypes, size) == OK and (labels == expected.cell_labels).all()
    )
    mismatched_frames = make_gray_frames([planes[0], planes[1, :50]])
    assert session("segment_channels", *mismatched_frames, labels.ctypes, size) == BAD_ARGUMENT


def test_stack_labels_match_python(library, fluo):
    stack = draw_stack(16, 90, 5)[0]
    session = Session(library, fluo)
    expected = fluo.segment_stack(stack)
    labels = np.empty(stack.shape, np.uint32)
    arguments = *make_gray_frames(stack), c.c_size_t(1), labels.ctypes
    assert session("segment_stack", *arguments, c.c_size_t(labels.size - 1)) == BAD_ARGUMENT
    assert session("segment_stack", *arguments, c.c_size_t(labels.size)) == OK
    assert (labels == expected.labels).all() and session("count") == expected.count == 5


def add_padding_channel(rgb):
    return np.dstack([rgb, np.random.default_rng(0).integers(0, 256, rgb.shape[:2], np.uint8)])


@pytest.mark.parametrize(
    ("pixel_format", "convert_pixels"),
    [
        (BGR8, lambda rgb: rgb[..., ::-1].copy()),
        (RGBX8, add_padding_channel),
        (BGRX8, lambda rgb: add_padding_channel(rgb[..., ::-1])),
        (RGB16, lambda rgb: np.round(rgb * (4095 / 255)).astype(np.uint16)),
        (RGB8, lambda rgb: np.pad(rgb, ((0, 0), (0, 7), (0, 0)))[:, :-7]),
        (RGB8, lambda rgb: rgb[::-1].copy()[::-1]),
    ],
)
def test_labels_are_independent_of_pixel_format_and_stride(
    library, he, tile, pixel_format, convert_pixels
):
    session = Session(library, he)
    assert session.segment(convert_pixels(tile), pixel_format) == OK
    np.testing.assert_array_equal(session.labels, he.segment(tile).labels)


def test_channel_index_is_in_rgb_order_for_bgr_frame(library, fluo):
    blue, red = ((draw_field(200, 200, 12, seed)[0] // 12).astype(np.uint8) for seed in (0, 1))
    session = Session(library, fluo)
    bgr = np.dstack([blue, 0 * blue, red])
    assert session.segment(bgr, BGR8) == BAD_ARGUMENT
    assert session("set_channel", 2) == session.segment(bgr, BGR8) == OK
    np.testing.assert_array_equal(session.labels, fluo.segment(blue).labels)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"pixels": None}, b"no pixels"),
        ({"width": 0}, b"at least 1 x 1"),
        ({"height": -5}, b"at least 1 x 1"),
        ({"width": 2**31 - 1}, b"over the limit"),
        ({"stride": 100}, b"stride is 100"),
        ({"format": 8}, b"format is 8"),
        ({"format": GREY16, "stride": 777}, b"multiples of 2"),
        ({"format": GREY8}, b"the image is grey"),
        ({"capacity": 5}, b"holds 5 labels"),
    ],
)
def test_invalid_frame_leaves_session_usable_and_prints_nothing(
    library, he, tile, overrides, expected_message, capfd
):
    session = Session(library, he)
    assert session.segment(tile, RGB8) == OK
    assert (
        session.segment(tile, RGB8, **overrides) == BAD_ARGUMENT
        and expected_message in library.greenseg_message()
    )
    assert session("count") == 0 and not session("get_cost")
    assert session.segment(tile, RGB8) == OK and session("count") == 20
    assert capfd.readouterr() == ("", "")


def test_rejected_settings_have_no_effect_and_null_pointers_are_errors(library, he, tile):
    session = Session(library, he)
    assert session("set_scale", c.c_double(0.4), c.c_double(0)) == session("set_threads", 3) == OK
    for name, *values in (
        ("scale", c.c_double(-1), c.c_double(0)),
        ("threads", 0),
        ("channel", 1),
        ("energy", c.c_double(-1), c.c_double(0)),
    ):
        assert session(f"set_{name}", *values) == BAD_ARGUMENT
    assert session.segment(tile, RGB8) == OK
    np.testing.assert_array_equal(session.labels, he.segment(tile, 0.4).labels)
    assert (
        session("segment", None, None, c.c_size_t(0))
        == library.greenseg_set_threads(None, 1)
        == BAD_ARGUMENT
    )
    assert library.greenseg_count(None) == 0 and library.greenseg_version().decode() == version(
        "greenseg"
    )


def test_force_overrides_modality_mismatch_and_adds_warning(library, he, tile):
    session = Session(library, he)
    gray = tile[..., :1].repeat(3, axis=2)
    assert session.segment(gray, RGB8) == BAD_ARGUMENT
    assert session("set_force", 1) == session.segment(gray, RGB8) == OK
    assert session("warning", c.c_size_t(0)) == b"unsuitable image"
    assert session.segment(tile, RGB8) == OK and session("warning", c.c_size_t(0)) is None


def test_missing_or_invalid_model_file_returns_error_status(library, tile_file):
    handle = c.c_void_p(1)
    for path, status, expected_message in (
        (tile_file.with_name("no"), BAD_FILE, b"No such"),
        (tile_file.parent, BAD_FILE, b"directory"),
        (tile_file, BAD_MODEL, b"not a greenseg"),
    ):
        assert library.greenseg_model_open(bytes(path), c.byref(handle)) == status
        assert handle.value is None and expected_message in library.greenseg_message()


def test_calibration_reuse_matches_python_stream_on_several_threads(library, he, tile):
    with greenseg.Stream(he) as stream:
        expected = [stream.segment(frame).labels for frame in (tile, tile // 2 + 100)][-1]

    def segment_with_reuse(_):
        session = Session(library, he)
        assert (
            session("set_hold", 1)
            == session.segment(tile, RGB8)
            == session.segment(tile // 2 + 100, RGB8)
            == OK
        )
        return session.labels

    for labels in ThreadPoolExecutor(3).map(segment_with_reuse, range(3)):
        np.testing.assert_array_equal(labels, expected)


def test_shared_library_exports_declared_symbols_and_needs_only_cpp_runtime(install_library):
    prefix = install_library("native")
    declared = re.findall(
        r"GREENSEG_API [^;(]*?(greenseg_\w+)\(", (prefix / "include/greenseg.h").read_text()
    )
    exported = subprocess.check_output(
        ["nm", "-D", "--defined-only", prefix / "lib/libgreenseg.so"], text=True
    )
    assert sorted(exported.split()[2::3]) == sorted(declared)
    dependencies = re.findall(
        r"NEEDED.*\[(.+?)[.-]",
        subprocess.check_output(["readelf", "-d", prefix / "lib/libgreenseg.so"], text=True),
    )
    assert set(dependencies) <= {"libstdc++", "libgcc_s", "libm", "libc", "libpthread", "ld"}


@pytest.mark.parametrize("link_method", ["greenseg", "greenseg_static", "pkg-config"])
def test_example_builds_against_installed_library_and_runs(
    install_library, tile, tmp_path, link_method
):
    prefix = install_library("native")
    source = ROOT / "edge/examples/count_nuclei.c"
    env = os.environ | {
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{prefix}/lib",
    }
    if link_method != "pkg-config":
        (tmp_path / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.18)\nproject(user C)\n"
            "find_package(greenseg REQUIRED)\n"
            f'add_executable(count "{source}")\n'
            f"target_link_libraries(count greenseg::{link_method})\n"
        )
        for arguments in ([".", f"-DCMAKE_PREFIX_PATH={prefix}"], ["--build", "."]):
            subprocess.run(
                [Path(sys.executable).with_name("cmake"), *arguments], cwd=tmp_path, check=True
            )
    elif shutil.which(link_method):
        flags = shlex.split(
            subprocess.check_output(
                [link_method, "--cflags", "--libs", "greenseg"], env=env, text=True
            )
        )
        subprocess.run(
            ["cc", "-std=c99", "-pedantic", "-Werror", source, *flags, "-o", tmp_path / "count"],
            check=True,
        )
    else:
        pytest.skip("needs pkg-config")
    Image.fromarray(tile).save(tmp_path / "tile.ppm")
    stdout = subprocess.check_output(
        [tmp_path / "count", prefix / "share/greenseg/he.gsm", tmp_path / "tile.ppm"],
        env=env,
        text=True,
    )
    assert stdout.splitlines()[-1].startswith("20 objects;")
