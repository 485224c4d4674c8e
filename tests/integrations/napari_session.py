"""Simulates a user session in a real viewer. test_napari.py runs it on a virtual display."""

import sys
import threading
import time
from pathlib import Path

import napari
import numpy as np
from napari.utils.notifications import notification_manager
from qtpy.QtWidgets import QApplication

import greenseg
from greenseg.synthetic import draw_stack, draw_tile
from greenseg.train.recipes import quick

quick._TOTAL_CROP_PIXELS = 600_000
directory = Path(sys.argv[1])
calling_threads = []
original_segment = greenseg.Model.segment
greenseg.Model.segment = lambda *args, **kwargs: (
    calling_threads.append(threading.current_thread()) or original_segment(*args, **kwargs)
)


def click_and_wait(widget, expected_message):
    notification_manager.records.clear()
    widget.call_button.native.click()
    deadline = time.monotonic() + 200
    while not (
        messages := [n.message for n in notification_manager.records if "greenseg" in n.message]
    ):
        assert time.monotonic() < deadline
        QApplication.processEvents()
        time.sleep(0.01)
    assert expected_message in messages[0], messages


viewer = napari.Viewer()
rgb, truth = draw_tile()
image = viewer.add_image(
    np.stack([rgb, rgb[::-1]]), scale=(1, 0.25, 0.25), translate=(0, 5, 9), units="um"
)
viewer.dims.set_current_step(0, 1)
widget = viewer.window.add_plugin_dock_widget("greenseg", "Segment")[1]
widget.model.value = "fluo"
click_and_wait(widget, "use the model 'he'")
widget.model.value = "he"
click_and_wait(widget, f"found {truth.max()} objects")
assert threading.main_thread() not in calling_threads

layer = viewer.layers[-1]
expected = greenseg.load("he").segment(rgb[::-1], 0.25)
np.testing.assert_array_equal(layer.data[0], expected.labels)
assert list(layer.scale) == list(image.scale) and list(layer.translate) == [1, 5, 9]
np.testing.assert_allclose(layer.features["area_um2"], expected.measurements["area_um2"])

layer.fill((0, *np.argwhere(expected.labels == 3)[0]), 0)
viewer.add_shapes([np.array([[1, 5, 9], [1, 5, 70], [1, 100, 70], [1, 100, 9]])], units="um")
training_widget = viewer.window.add_plugin_dock_widget("greenseg", "Train from labels")[1]
training_widget.marked.value = viewer.layers[-1]
training_widget.save_as.value = directory / "custom.gsm"
click_and_wait(training_widget, "held-out scores")
assert 30 < greenseg.load(directory / "custom.gsm").card["training_objects"] < truth.max() - 10
widget.model_file.value = directory / "custom.gsm"
click_and_wait(widget, "found")
viewer.screenshot(str(directory / "viewer.png"), canvas_only=False, flash=False)

# The same image is segmented with its planes along the second axis.
viewer.layers.clear()
widget.image.value = viewer.add_image(np.stack([rgb[::-1], rgb], axis=1), rgb=True)
widget.model_file.line_edit.value = ""
viewer.dims.order = (1, 0, 2)
viewer.dims.set_current_step(1, 1)
click_and_wait(widget, "found")
np.testing.assert_array_equal(viewer.layers[-1].data[:, 0], greenseg.load().segment(rgb).labels)
assert list(viewer.layers[-1].translate) == [0, 1, 0]

# One time point of a series of z-stacks is segmented in 3D.
viewer.layers.clear()
stack = draw_stack(nuclei=9)[0]
widget.image.value = viewer.add_image(
    np.stack([stack[::-1], stack]), scale=(1, 2, 0.5, 0.5), units="um"
)
viewer.dims.order = (0, 1, 2, 3)
viewer.dims.set_current_step(0, 1)
widget.model.value = "fluo"
widget.solids.value = True
click_and_wait(widget, "found 9 objects")
layer = viewer.layers[-1]
expected = greenseg.load("fluo").segment_stack(stack, 0.5, 2)
np.testing.assert_array_equal(layer.data[0], expected.labels)
np.testing.assert_allclose(layer.features["volume_um3"], expected.measurements["volume_um3"])
assert list(layer.scale) == [1, 2, 0.5, 0.5] and list(layer.translate) == [1, 0, 0, 0]
viewer.close()
