"""Opens the exports in a real ImageJ."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile

from greenseg.io.annotations import read_annotations
from greenseg.synthetic import draw_tile

IMAGEJ_JAR = Path("/usr/share/java/ij.jar")
pytestmark = [
    pytest.mark.external,
    pytest.mark.skipif(
        not (IMAGEJ_JAR.exists() and shutil.which("xvfb-run")),
        reason="needs Debian's imagej and xvfb",
    ),
]
MEASUREMENT_MACRO = """
stems = newArray("image", "slide");
for (s = 0; s < stems.length; s++) {
  open("greenseg-out/" + stems[s] + ".labels.tif");
  getPixelSize(unit, pixelWidth, pixelHeight);
  print(getWidth(), getHeight(), d2s(pixelWidth, 4));
  roiManager("reset");
  roiManager("open", "greenseg-out/" + stems[s] + ".rois.zip");
  for (i = 0; i < roiManager("count"); i++) {
    roiManager("select", i);
    getRawStatistics(pixels, mean, minValue, maxValue);
    print(Roi.getName, minValue, maxValue, pixels);
  }
}
newImage("mask", "8-bit black", 100, 100, 1);
makePolygon(10, 50, 45, 12, 85, 40, 60, 85);
run("Fit Spline");
saveAs("Selection", "spline.roi");
getRawStatistics(pixels);
print(pixels);
"""


def test_imagej_reads_labels_and_rois_and_its_spline_roi_is_imported(run_command, tmp_path):
    rgb = draw_tile(600, 300, 40)[0]
    tifffile.imwrite("image.tif", rgb)
    tifffile.imwrite("slide.svs", rgb, tile=(128, 128), description="Aperio |", metadata=None)
    argv = ("--pixel-size", 0.25, "--export", "labels,imagej", "--json")
    assert ["downsample" in json.loads(line) for line in run_command("run", ".", *argv)[1]] == [
        False,
        True,
    ]
    Path("measure.ijm").write_text(MEASUREMENT_MACRO)
    java_command = [
        "xvfb-run",
        "-a",
        "java",
        f"-Duser.home={tmp_path}",
        "-jar",
        IMAGEJ_JAR,
        "-batch",
        "measure.ijm",
    ]
    *lines, spline_area = subprocess.check_output(java_command, text=True, timeout=120).splitlines()

    expected = []
    for stem in ("image", "slide"):
        areas = np.bincount(tifffile.imread(f"greenseg-out/{stem}.labels.tif").ravel())[1:]
        assert len(areas) > 30
        expected += [
            "300 600 0.2500",
            *(
                f"{object_id} {object_id} {object_id} {area}"
                for object_id, area in enumerate(areas, 1)
            ),
        ]
    assert lines == expected
    spline_labels = read_annotations(Path("spline.roi"), (100, 100))[0]
    assert spline_labels.sum() == pytest.approx(int(spline_area), rel=0.01)
