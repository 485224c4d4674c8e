"""An editable model. docs/model-format.md defines each field under its stored key."""

import json
from dataclasses import dataclass, field
from typing import Annotated, Any

from greenseg import _core
from greenseg.modality import MODALITIES, Modality
from greenseg.model_format.decoders import (
    InstanceDecoder,
    OutlineDecoder,
    decode_decoder_section,
    encode_decoder_section,
)
from greenseg.model_format.graph import Graph, make_untrained_graph
from greenseg.model_format.keys import Key, make_graph_key, make_section_key
from greenseg.model_format.operations import decode_graph_section, encode_graph_section
from greenseg.model_format.param_dict import serialize_params


@dataclass(frozen=True)
class Scales:
    working_nm: Annotated[int, Key("working_nm")] = 500
    min_pixel_nm: Annotated[int, Key("smallest_nm")] = 50
    max_pixel_nm: Annotated[int, Key("largest_nm")] = 2000
    prior_pixel_nm: Annotated[int, Key("usual_nm")] = 250
    nucleus_nm: Annotated[int, Key("nucleus_nm")] = 5500


# Nuclei of 4 to 400 pixels in diameter are resampled to 15 pixels. The prior is 36 pixels.
FLUORESCENCE_SCALES = Scales(
    500, min_pixel_nm=18, max_pixel_nm=1875, prior_pixel_nm=208, nucleus_nm=7500
)


class Preprocessor:
    """One of the core's preprocessors. `settings` uses stored keys; the core fills in defaults."""

    def __init__(self, kind: str, **settings: int | tuple[int, ...]) -> None:
        self.params, modality_name, self.map_names = _core.describe_preprocessor(
            serialize_params({"kind": kind} | settings)
        )
        self.modality: Modality = MODALITIES[modality_name]


_CARD_KEY = Key("card", json.dumps, lambda text: dict(json.loads(text)))
_PREPROCESSOR_KEY = Key("input", lambda value: value.params, lambda stored: Preprocessor(**stored))
_SCALE_ESTIMATOR_KEY = Key(
    "probe",
    lambda graph: {"graph": encode_graph_section(graph)},
    lambda stored: decode_graph_section(stored["graph"]),
)
_CLASS_NAMES_KEY = Key(
    "named",
    lambda names: [{"name": name} for name in names],
    lambda sections: tuple(section["name"] for section in sections),
)


@dataclass(frozen=True)
class Classifier:
    names: Annotated[tuple[str, ...], _CLASS_NAMES_KEY]
    neighbor_radius_px: Annotated[int, Key("neighbour_reach")]  # in working pixels
    appearance_stage: Annotated[Graph, make_graph_key("alone")]
    context_stage: Annotated[Graph, make_graph_key("together")]


@dataclass(frozen=True)
class Linking:
    """The graphs that link 2D sections into 3D objects. By default they are untrained."""

    section_graph: Annotated[Graph, make_graph_key("sections")] = field(
        default_factory=lambda: make_untrained_graph(_core.SECTION_FEATURE_COUNT, 4)
    )
    link_graph: Annotated[Graph, make_graph_key("links")] = field(
        default_factory=lambda: make_untrained_graph(_core.LINK_FEATURE_COUNT, 1)
    )
    object_graph: Annotated[Graph, make_graph_key("solids")] = field(
        default_factory=lambda: make_untrained_graph(_core.OBJECT_3D_FEATURE_COUNT, 1)
    )


_UNTRAINED_GRAPH = Graph([], [])


@dataclass(frozen=True)
class ModelSpec:
    card: Annotated[dict[str, Any], _CARD_KEY] = field(default_factory=dict)
    scales: Annotated[Scales, make_section_key("scales", Scales)] = field(default_factory=Scales)
    preprocessor: Annotated[Preprocessor, _PREPROCESSOR_KEY] = field(
        default_factory=lambda: Preprocessor("stains")
    )
    scale_estimator: Annotated[Graph | None, _SCALE_ESTIMATOR_KEY] = None
    #: The default is an untrained graph from the preprocessor's maps to the decoder's maps.
    pixel_graph: Annotated[Graph, make_graph_key("pixels")] = _UNTRAINED_GRAPH
    #: The names of the pixel graph's outputs, if they differ from the maps that the decoder reads.
    map_names: Annotated[str | None, Key("map_names")] = None
    decoder: Annotated[
        InstanceDecoder, Key("method", encode_decoder_section, decode_decoder_section)
    ] = field(default_factory=OutlineDecoder)
    linking: Annotated[Linking | None, make_section_key("linking", Linking)] = None
    classes: Annotated[Classifier | None, make_section_key("classes", Classifier)] = None

    def __post_init__(self) -> None:
        if self.pixel_graph is _UNTRAINED_GRAPH:
            untrained = make_untrained_graph(
                len(self.preprocessor.map_names), self.decoder.get_map_count()
            )
            object.__setattr__(self, "pixel_graph", untrained)

    def get_graphs(self) -> list[Graph]:
        all_graphs = [self.pixel_graph]
        if self.scale_estimator:
            all_graphs.append(self.scale_estimator)
        all_graphs += self.decoder.get_graphs()
        if self.classes:
            all_graphs += [self.classes.appearance_stage, self.classes.context_stage]
        if self.linking:
            all_graphs += [
                self.linking.section_graph,
                self.linking.link_graph,
                self.linking.object_graph,
            ]
        return all_graphs

    def count_parameters(self) -> int:
        return sum(
            node.count_parameters()
            for graph in self.get_graphs()
            for node in graph.get_feature_maps()
        )
