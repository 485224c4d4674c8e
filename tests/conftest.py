import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import settings
from PIL import Image

import greenseg
from greenseg import _core
from greenseg.cli.main import main
from greenseg.io.image_file import read_image
from greenseg.pipeline.jobs.slide import tile_grid
from greenseg.synthetic import draw_field, draw_immunostain, draw_scan, draw_tile

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
MODEL_DIRECTORY = Path(greenseg.__file__).parent / "models"
REAL_IMAGE_DIRECTORIES = {
    "h&e": "monuseg/train",
    "fluorescence": "kromp/train",
    "ultrasound": "ddti/train",
    "ihc": "epcam/train",
}


def pytest_configure():
    # XGBoost's idle OpenMP threads would otherwise busy-wait on the cores of other test processes.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def fail_skip_in_ci(report):
    """Converts a skip to a failure if CI=true, where all data, tools and packages must exist."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        path, line_number, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"{path}:{line_number}: a skip is a failure with CI=true. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))


@pytest.fixture(scope="session")
def he():
    return greenseg.load("he")


@pytest.fixture(scope="session")
def fluo():
    return greenseg.load("fluo")


@pytest.fixture(scope="session", params=greenseg.shipped_models())
def model_file(request):
    return MODEL_DIRECTORY / f"{request.param}.gsm"


@pytest.fixture(scope="session")
def model(model_file):
    return greenseg.load(model_file)


@pytest.fixture(scope="session", params=["he", "he-fast"])
def he_model(request):
    return greenseg.load(request.param)


@pytest.fixture(scope="session", params=["fluo", "neuronalg"])
def fluorescence_model(request):
    return greenseg.load(request.param)


@pytest.fixture(scope="session")
def tile():
    return draw_tile(200, 260, nuclei=20)[0]


@pytest.fixture(scope="session")
def synthetic_image(model):
    """Returns a small synthetic image of the model's modality."""
    if model.input == "ultrasound":
        return draw_scan()[0]
    draw_image = {"h&e": draw_tile, "ihc": draw_immunostain}.get(model.input, draw_field)
    return draw_image(200, 260, nuclei=20)[0]


@pytest.fixture
def tile_file(tile, tmp_path):
    Image.fromarray(tile).save(tmp_path / "tile.png")
    return tmp_path / "tile.png"


@pytest.fixture(params=_core.list_instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("GREENSEG_ISA", request.param)
    return request.param


@pytest.fixture(scope="session")
def data_directory():
    directory = Path(os.environ.get("GREENSEG_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not (directory / "monuseg").is_dir():
        pytest.skip("needs real data: see GREENSEG_DATA in docs/development.md")
    return directory


@pytest.fixture(scope="session")
def real_tile(data_directory):
    return read_image(min((data_directory / "monuseg/train/images").iterdir())).pixels


@pytest.fixture(scope="session")
def real_image(model, data_directory):
    """Returns a crop of a real image of the model's modality."""
    pixels = read_image(
        min((data_directory / REAL_IMAGE_DIRECTORIES[model.input] / "images").iterdir())
    ).pixels
    return np.ascontiguousarray(pixels[:400, :600])


@pytest.fixture
def run_command(capfd, tmp_path, monkeypatch):
    """Returns a function that runs the command in an empty working directory.

    The function returns the exit status, the stdout lines and the stderr lines.
    """
    monkeypatch.chdir(tmp_path)

    def call_main(*argv):
        status = main([str(argument) for argument in argv])
        stdout, stderr = capfd.readouterr()
        return status, stdout.splitlines(), stderr.splitlines()

    return call_main


@pytest.fixture(scope="session")
def make_labeled_dataset(tmp_path_factory):
    """Returns a function that writes a DATA directory of synthetic images and their labels."""

    def write_dataset(draw_image, image_count=3):
        directory = tmp_path_factory.mktemp("labeled")
        for subdirectory in ("images", "labels"):
            (directory / subdirectory).mkdir()
        for seed in range(image_count):
            pixels, labels = draw_image(seed=seed)
            Image.fromarray(pixels).save(directory / f"images/tile {seed}.png")
            Image.fromarray((labels * 7).astype("u2")).save(directory / f"labels/tile {seed}.png")
        return directory

    return write_dataset


@pytest.fixture(scope="session")
def labeled_directory(make_labeled_dataset):
    return make_labeled_dataset(lambda seed: draw_tile(256, 256, nuclei=30, seed=seed))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def short_training(monkeypatch):
    """Reduces the sample and tree counts of quick training so that it takes seconds."""
    from greenseg.train.recipes import quick

    monkeypatch.setattr(quick, "_TOTAL_CROP_PIXELS", 500_000)
    monkeypatch.setattr(
        quick,
        "_make_small_config",
        lambda trees, rate: quick.BoostingConfig(12, 0.5, samples_per_round=8000),
    )


@pytest.fixture(scope="session")
def write_slide():
    def write_pyramid(path, pixels, levels=(), size_um=0.25, compression="zlib", **options):
        """Writes a pyramid that OpenSlide can read, with a level per downsample in `levels`."""
        with tifffile.TiffWriter(path) as tiff:
            for downsample in (1, *levels):
                height, width = (side // downsample for side in pixels.shape[:2])
                blocks = pixels[: height * downsample, : width * downsample].reshape(
                    height, downsample, width, downsample, -1
                )
                level = (
                    blocks.mean(axis=(1, 3)).round().astype(pixels.dtype).squeeze()
                    if downsample > 1
                    else pixels
                )
                resolution = {
                    "resolution": (1e4 / size_um / downsample,) * 2,
                    "resolutionunit": "CENTIMETER",
                }
                tiff.write(
                    level,
                    tile=(128, 128),
                    compression=compression,
                    subfiletype=int(downsample > 1),
                    metadata=None,
                    **resolution,
                    **options,
                )
        return path

    return write_pyramid


@pytest.fixture(scope="session")
def tissue():
    """Returns an image with tissue on the left and one isolated nucleus on the right."""
    rgb = np.full((1100, 2100, 3), 244, np.uint8)
    rgb[:, :1000] = draw_tile(1100, 1000, 600)[0]
    rgb[900:960, 1900:1960] = draw_tile(60, 60, 1, stroma=False)[0]
    return rgb


@pytest.fixture
def small_tile_size(monkeypatch):
    monkeypatch.setattr(tile_grid, "TILE_SIDE_PX", 253)  # A tile is then 400 px at 0.25 um/px.


class ParsedPage(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tables = []
        self.sources = []
        self.text = ""
        self._cell = None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "link", "iframe")
        self.sources += [value for name, value in attributes if name in ("src", "href")]
        if tag == "table":
            self.tables.append([])
        if tag == "tr":
            self.tables[-1].append([])
        if tag in ("td", "th"):
            self._cell = self.tables[-1][-1]
            self._cell.append("")

    def handle_endtag(self, tag):
        self._cell = None

    def handle_data(self, text):
        self.text += text
        if self._cell:
            self._cell[-1] += text


@pytest.fixture(scope="session")
def parse_page():
    return ParsedPage


@pytest.fixture
def load_in_browser(tmp_path):
    """Returns a function that loads an HTML file in Chromium and parses the resulting DOM."""
    if not shutil.which("chromium"):
        pytest.skip("needs Debian's chromium")

    def load_page(path):
        offline_flags = ["--disable-background-networking", "--disable-component-update"]
        offline_flags.append("--host-resolver-rules=MAP * ~NOTFOUND")
        argv = ["--headless", "--no-sandbox", *offline_flags, f"--user-data-dir={tmp_path}/profile"]
        argv += ["--dump-dom", Path(path).absolute().as_uri()]
        return ParsedPage(
            subprocess.check_output(["chromium", *argv], text=True, stderr=subprocess.DEVNULL)
        )

    return load_page
