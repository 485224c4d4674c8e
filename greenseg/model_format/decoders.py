"""The settings of the instance decoders, which convert the pixel graph's maps to objects."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from greenseg import _core
from greenseg.model_format import graph
from greenseg.model_format.graph import Graph, make_untrained_graph
from greenseg.model_format.keys import (
    Key,
    decode_section,
    encode_section,
    make_graph_key,
    make_section_key,
)
from greenseg.model_format.operations import decode_graph_section, encode_graph_section
from greenseg.model_format.param_dict import ParamDict


class InstanceDecoder:
    """The base class of the decoders. `kind` is the tag that identifies one in a model file."""

    kind: ClassVar[str]

    def get_map_count(self) -> int:
        """Returns the number of feature maps that the decoder reads."""
        raise NotImplementedError

    def get_graphs(self) -> list[Graph]:
        return []

    def get_patch_geometry(self) -> tuple[int, int] | None:
        """Returns (side, overlap) of the pixel graph's patches, or None for the full image."""
        return None


def encode_decoder_section(decoder: InstanceDecoder) -> ParamDict:
    return {"kind": decoder.kind, **encode_section(decoder)}


def decode_decoder_section(stored: ParamDict) -> InstanceDecoder:
    settings = dict(stored)
    kind = settings.pop("kind")
    (decoder_type,) = (
        subclass for subclass in InstanceDecoder.__subclasses__() if subclass.kind == kind
    )
    return decode_section(decoder_type, settings)


_RAYS_KEY = Key(
    "rays",
    lambda graphs: [*map(encode_graph_section, graphs)],
    lambda sections: tuple(map(decode_graph_section, sections)),
)


@dataclass(frozen=True)
class Thresholds:
    """Levels, depths and scores are log-odds in int8 levels. Areas are in working pixels."""

    mask_level: Annotated[int, Key("mask_level")] = -20
    min_basin_depth: Annotated[int, Key("least_depth")] = 0
    max_union_depth: Annotated[int, Key("join_depth")] = 32
    min_area_px: Annotated[int, Key("least_area")] = 6
    max_area_px: Annotated[int, Key("largest_area")] = 3000
    prefilter_min_score: Annotated[int, Key("shortlist_score")] = -40
    prefilter_max_gap: Annotated[int, Key("shortlist_gap")] = 20
    min_instance_score: Annotated[int, Key("keep_score")] = -14
    min_visible_percent: Annotated[int, Key("least_visible_percent")] = 0


@dataclass(frozen=True)
class OutlineDecoder(InstanceDecoder):
    kind = "outlines"
    thresholds: Annotated[Thresholds, make_section_key("thresholds", Thresholds)] = field(
        default_factory=Thresholds
    )
    region_scorer: Annotated[Graph, make_graph_key("region")] = field(
        default_factory=lambda: make_untrained_graph(_core.REGION_FEATURE_COUNT, 1)
    )
    ray_graphs: Annotated[tuple[Graph, ...], _RAYS_KEY] = (
        make_untrained_graph(_core.RAY_FEATURE_COUNT, 2),
    )
    instance_scorer: Annotated[Graph, make_graph_key("verdict")] = field(
        default_factory=lambda: make_untrained_graph(_core.OUTLINE_FEATURE_COUNT, 1)
    )

    def get_map_count(self) -> int:
        return _core.DECODER_CHANNEL_COUNT

    def get_graphs(self) -> list[Graph]:
        return [self.region_scorer, *self.ray_graphs, self.instance_scorer]


@dataclass(frozen=True)
class Lcsb:
    low: Annotated[int, Key("low")]
    high: Annotated[int, Key("high")]
    graph: Annotated[Graph, make_graph_key("graph")]


@dataclass(frozen=True)
class Postprocessing:
    """The mask's morphological clean-up. The default only thresholds at probability 0.5."""

    mask_level: Annotated[int, Key("level")] = -1
    min_area_px: Annotated[int, Key("least_area")] = 1
    max_hole_area_px: Annotated[int, Key("largest_hole")] = 0
    max_solidity_percent: Annotated[int, Key("most_solidity")] = 0
    min_concavity_percent: Annotated[int, Key("dents_over_cut")] = 100


@dataclass(frozen=True)
class MaskDecoder(InstanceDecoder):
    kind = "mask"
    patch_side: Annotated[int, Key("patch_side")] = 0
    patch_overlap: Annotated[int, Key("patch_overlap")] = 0
    lcsb: Annotated[Lcsb | None, make_section_key("lcsb", Lcsb)] = None
    smoothing: Annotated[Graph, make_graph_key("smoothing")] = field(
        default_factory=lambda: Graph(*[graph.make_inputs(1)] * 2)
    )
    postprocessing: Annotated[Postprocessing, make_section_key("tidying", Postprocessing)] = field(
        default_factory=Postprocessing
    )

    def get_map_count(self) -> int:
        return 2 if self.lcsb else 1

    def get_graphs(self) -> list[Graph]:
        return [self.smoothing, *([self.lcsb.graph] if self.lcsb else [])]

    def get_patch_geometry(self) -> tuple[int, int] | None:
        return (self.patch_side, self.patch_overlap) if self.patch_side else None


@dataclass(frozen=True)
class AgentDecoder(InstanceDecoder):
    kind = "agents"
    min_threshold: Annotated[int, Key("least_level")]
    min_basin_depth: Annotated[int, Key("least_depth")]
    min_area_px: Annotated[int, Key("least_area")]
    split_percent: Annotated[int, Key("split_percent")]
    merge_percent: Annotated[int, Key("merge_percent")]
    window_count: Annotated[int, Key("windows")]
    otsu_margin: Annotated[int, Key("otsu_margin")]

    def get_map_count(self) -> int:
        return 2
