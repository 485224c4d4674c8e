"""NS-GUSL. docs/nsgusl.md lists what the paper does not specify, and the differences from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from greenseg.evaluate.dataset import Example
from greenseg.model_format import graph
from greenseg.model_format.decoders import MaskDecoder, Postprocessing
from greenseg.model_format.graph import FeatureMap, Graph, Pass, make_lookup
from greenseg.model_format.model_spec import ModelSpec, Scales
from greenseg.train.augment.patches import (
    Patches,
    extract_hematoxylin,
    make_monochrome_table,
    make_patches,
)
from greenseg.train.data.alignment import align_h_and_e
from greenseg.train.features.filters import blur_map
from greenseg.train.recipes import FitResult
from greenseg.train.stages.gusl import ModuleConfig, fit_level
from greenseg.train.stages.lcsb import fit_lcsb

# A 1000 x 1000 tile has sixteen patches.
_PATCH_SIZE_PX = 256
_OVERLAP_PX = 8


@dataclass(frozen=True)
class NsGuslRecipe:
    description: str = "H&E nuclei, by NS-GUSL"
    untrained_spec: ModelSpec = ModelSpec(scales=Scales(working_nm=250, max_pixel_nm=1000))  # noqa: RUF009
    levels: tuple[ModuleConfig, ...] = (  # the paper's levels 4, 3, 2 and 1
        ModuleConfig(375, 137, 512, tree_count=200, max_depth=6, learning_rate=0.1),
        ModuleConfig(441, 168, 488, tree_count=250, max_depth=6, learning_rate=0.1),
        ModuleConfig(518, 247, 612, tree_count=250, max_depth=6, learning_rate=0.1),
        ModuleConfig(614, 394, 807, tree_count=120, max_depth=5, learning_rate=0.15),
    )
    lcsb: ModuleConfig = ModuleConfig(  # noqa: RUF009
        155, 205, 238, tree_count=150, max_depth=5, learning_rate=0.06
    )
    postprocessing: Postprocessing = Postprocessing(0, 90, 100, 98, 45)  # noqa: RUF009
    sample_count: int = 500_000
    copy_count: int = 3

    def prepare_patches(
        self, examples: Sequence[Example], rng: np.random.Generator
    ) -> tuple[Patches, np.ndarray]:
        """Returns section 3.1's patches, and the lookup table from hematoxylin to monochrome."""
        images = extract_hematoxylin(align_h_and_e(examples), self.untrained_spec)
        table = make_monochrome_table([image for image, _ in images])
        images = [(table[image.astype(int) + 128], mask) for image, mask in images]
        return make_patches(images, _PATCH_SIZE_PX, _OVERLAP_PX, self.copy_count, rng), table

    def fit(self, examples: Sequence[Example], rng: np.random.Generator) -> FitResult:
        patches, table = self.prepare_patches(examples, rng)
        stains = graph.make_inputs(len(self.untrained_spec.preprocessor.map_names))
        monochrome = make_lookup(Pass(0).import_map(stains[0]), table)

        reports = {}
        log_odds: FeatureMap | None = None
        for level, config in zip(
            tqdm((3, 2, 1, 0), "levels", disable=None), self.levels, strict=True
        ):
            log_odds, reports[f"Level {level + 1}"] = fit_level(
                monochrome, log_odds, level, config, patches, self.sample_count, rng
            )
        assert log_odds
        lcsb, reports["LCSB"] = fit_lcsb(
            Graph([monochrome], [log_odds]), patches, self.lcsb, self.sample_count // 2, rng
        )

        spec = replace(
            self.untrained_spec,
            card={"features": {name: report.feature_counts for name, report in reports.items()}},
            pixel_graph=Graph(stains, [log_odds, monochrome]),
            decoder=MaskDecoder(
                _PATCH_SIZE_PX, _OVERLAP_PX, lcsb, _make_smoothing_graph(), self.postprocessing
            ),
        )
        return FitResult(spec, {name: report.selector for name, report in reports.items()})


def _make_smoothing_graph() -> Graph:
    """Returns a graph that removes the isolated pixels of LCSB's output."""
    inputs = graph.make_inputs(1)
    return Graph(inputs, [blur_map(Pass(0).import_map(inputs[0]))])


NSGUSL = NsGuslRecipe()
