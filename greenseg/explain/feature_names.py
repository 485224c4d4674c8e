"""Derives a feature map's display name from its operations, since a model file stores no names."""

from collections.abc import Mapping

from greenseg.model_format import graph
from greenseg.model_format.graph import FeatureMap
from greenseg.model_format.model_spec import ModelSpec

_HEAD_NAMES = ("foreground", "depth inside", "contact", "edge", *["other head"] * 4)
_MAX_OPERATION_COUNT = 3


def get_root_names(spec: ModelSpec) -> dict[FeatureMap, str]:
    """Returns the names of the pixel graph's inputs and of its forests' heads."""
    input_names = dict(zip(spec.pixel_graph.inputs, spec.preprocessor.map_names, strict=True))
    return input_names | {
        head: f"pass {pass_number}'s {name}"
        for pass_number, forest in enumerate(spec.pixel_graph.get_forests(), start=1)
        for head, name in zip(forest.heads, _HEAD_NAMES, strict=False)
    }


def is_learned_filter(node: FeatureMap) -> bool:
    """Fixed filters have few distinct weights, whereas Saab and LNT filters have many."""
    return isinstance(node, graph.Filter) and len({abs(w) for w in node.weights.values()}) > 3


def format_feature_name(feature_map: FeatureMap, root_names: Mapping[FeatureMap, str]) -> str:
    """Returns the last few operations of `feature_map`, then the named maps that it depends on."""
    operation_names: list[str] = []
    node = feature_map
    while node not in root_names and node.get_sources():
        if (name := _get_operation_name(node)) and name not in operation_names:
            operation_names.append(name)
        # The first source of a Select is its selector, which does not supply the value.
        node = node.get_sources()[1 if isinstance(node, graph.Select) else 0]
    dependencies = graph.get_dependencies([feature_map], root_names)
    source_maps = [source for dependency in dependencies for source in dependency.get_sources()]
    roots = sorted(
        {root_names[source] for source in [feature_map, *source_maps] if source in root_names}
    )
    if is_learned_filter(feature_map) and len(set(feature_map.get_sources())) > 1:
        operation_names = ["learned mix"]
    root_text = " and ".join(roots) if len(roots) <= 2 else f"{roots[0]}, {roots[1]} and others"
    return " of ".join([*operation_names[:_MAX_OPERATION_COUNT], root_text or "a constant"])


def _get_operation_name(node: FeatureMap) -> str | None:
    if isinstance(node, graph.MinMaxFilter):
        return "maximum" if node.is_maximum else "minimum"
    if isinstance(node, graph.Select):
        return "steered neighbour"
    if isinstance(node, graph.LocalBinaryPattern):
        return "binary pattern"
    if not isinstance(node, graph.Filter) or len(node.weights) < 2:
        return None
    if is_learned_filter(node):
        return "learned filter"
    if min(node.weights.values()) >= 0:
        return "mean"
    return "contrast" if node.absolute else "difference"
