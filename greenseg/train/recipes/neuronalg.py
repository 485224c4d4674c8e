"""NeuronAlg, which has nothing to train. docs/neuronalg.md explains each setting.

python -m greenseg.train.recipes.neuronalg FILE     writes the model
"""

import sys
from pathlib import Path

import numpy as np

from greenseg import _core
from greenseg.model_format import graph
from greenseg.model_format.codec import encode_model
from greenseg.model_format.decoders import AgentDecoder
from greenseg.model_format.graph import FeatureMap, Tap, make_lookup, make_min_filter
from greenseg.model_format.model_spec import ModelSpec, Preprocessor, Scales
from greenseg.train.features.filters import blur_map, blur_repeatedly

_MIN_SIGNAL_TO_NOISE = 0.95  # in standard deviations of a single pixel's noise


def _make_signal_mask(signal_to_noise: FeatureMap) -> FeatureMap:
    """Returns a map that is high where the regional mean exceeds the noise, and else background."""
    deviations = np.array(
        [_core.decode_signal_to_noise(byte) for byte in graph.INT8_VALUES.tolist()]
    )
    regional_mean = blur_repeatedly(make_lookup(signal_to_noise, 32 * deviations), (1, 2, 4))
    return make_lookup(regional_mean, 16 * (graph.INT8_VALUES - 32 * _MIN_SIGNAL_TO_NOISE) - 40)


def make_neuronalg_spec() -> ModelSpec:
    preprocessor = Preprocessor("fluorescence", background_level=3, least_signal_to_noise=1500)
    inputs = graph.make_inputs(len(preprocessor.map_names))
    pass_ = graph.Pass(0)
    inputs_by_name = dict(zip(preprocessor.map_names, inputs, strict=True))
    intensity = blur_map(pass_.import_map(inputs_by_name["brightness"]))
    # Darkening the halo around a nucleus keeps the threshold and the agents on its edge.
    normalized = (graph.INT8_VALUES - _core.ZERO_LEVEL).clip(0) / _core.LINEAR_SPAN
    smoothed = make_lookup(
        blur_map(intensity), _core.ZERO_LEVEL + _core.LINEAR_SPAN * normalized**1.2
    )
    gray = make_lookup(intensity, _core.ZERO_LEVEL + _core.LINEAR_SPAN * normalized**1.6)
    smoothed = make_min_filter(
        [Tap(smoothed), Tap(_make_signal_mask(pass_.import_map(inputs_by_name["signal to noise"])))]
    )
    return ModelSpec(
        card={
            "recipe": "neuronalg",
            "job": "Fluorescent nuclei, after NeuronAlg",
            "data_credit": "Not trained. Settings chosen on Kromp et al., Scientific Data 2020, "
            "and Caicedo et al., Nature Methods 2019",
            "data_licence": "CC0",
        },
        scales=Scales(
            500, min_pixel_nm=20, max_pixel_nm=4000, prior_pixel_nm=500, nucleus_nm=20_000
        ),
        preprocessor=preprocessor,
        pixel_graph=graph.Graph(inputs, [smoothed, gray]),
        decoder=AgentDecoder(
            min_threshold=-82,
            min_basin_depth=3,
            min_area_px=20,
            split_percent=150,
            merge_percent=15,
            window_count=32,
            otsu_margin=3,
        ),
    )


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(encode_model(make_neuronalg_spec()))
