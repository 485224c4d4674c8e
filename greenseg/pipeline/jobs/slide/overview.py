"""The downsampled overview of a slide, which is assembled from its tiles' previews."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from greenseg import _core
from greenseg.box import Box
from greenseg.drawing import dim_outside_regions
from greenseg.export.heat_map import Overview
from greenseg.model import Model
from greenseg.pipeline.jobs.slide.plan import SlidePlan


class OverviewBuilder:
    def __init__(self, plan: SlidePlan, model: Model) -> None:
        self._plan = plan
        self._model = model
        self._bounds = plan.roi._replace(x=0, y=0).scale(1, plan.overview_step_px)
        self._pixels: NDArray | None = None

    def add_preview(self, write_box: Box, preview: NDArray) -> None:
        if preview.size == 0:
            return
        height, width, channel_count = preview.shape
        if self._pixels is None:
            background = preview.max() if self._model.modality.is_brightfield else 0
            shape = self._bounds.height, self._bounds.width, channel_count
            self._pixels = np.full(shape, background, preview.dtype)
        roi = self._plan.roi
        x = -((roi.x - write_box.x) // self._plan.overview_step_px)
        y = -((roi.y - write_box.y) // self._plan.overview_step_px)
        self._pixels[Box(x, y, width, height).get_slices(self._bounds)] = preview

    def build_overview(self) -> Overview:
        plan = self._plan
        pixels = self._pixels
        if pixels is None:
            pixels = np.full((self._bounds.height, self._bounds.width, 3), 255, np.uint8)
        image = Image.fromarray(render_display_rgb(plan, self._model, pixels))
        rgb = np.array(image.filter(ImageFilter.SMOOTH))
        downsample = plan.overview_step_px * plan.downsample
        pixel_nm = plan.calibration.core.pixel_nm * downsample
        tissue_mask = _core.compute_tissue_mask(self._model.core, rgb, pixel_nm)
        if plan.regions:
            regions = plan.regions.downsample(downsample)
            box = self._bounds._replace(
                x=round(plan.roi.x / plan.overview_step_px),
                y=round(plan.roi.y / plan.overview_step_px),
            )
            tissue_mask &= regions.rasterize_mask(box)
            dim_outside_regions(rgb, regions, box)
        return Overview(rgb, downsample, tissue_mask)


def render_display_rgb(plan: SlidePlan, model: Model, pixels: NDArray) -> NDArray[np.uint8]:
    pixels = model.modality.convert_pixels(pixels, "YXC")
    channel = min(plan.calibration.channel or 0, pixels.shape[2] - 1)
    return model.modality.to_display_rgb(pixels, channel)
