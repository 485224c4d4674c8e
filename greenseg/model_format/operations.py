"""Converts between a graph and its section of a model file."""

import itertools
from collections.abc import Iterable

import numpy as np

from greenseg import _core
from greenseg.model_format import graph
from greenseg.model_format.graph import FeatureMap, Graph, Pass, Tap
from greenseg.model_format.leaves import quantize_leaves
from greenseg.model_format.param_dict import ParamDict, serialize_params

_TAP_ONLY_OPERATIONS = {
    "pattern": graph.LocalBinaryPattern,
    "argmax": graph.Argmax,
    "select": graph.Select,
}


def encode_graph_section(model_graph: Graph) -> ParamDict:
    nodes = model_graph.get_feature_maps()
    imported_nodes = {node.source for node in nodes if isinstance(node, graph.Import)}
    exported_nodes = imported_nodes | set(model_graph.outputs)
    graph_indices = {node: index for index, node in enumerate(model_graph.inputs)}
    passes = []
    for pass_, pass_nodes in itertools.groupby(nodes, lambda node: node.pass_):
        pass_indices: dict[FeatureMap, int] = {}
        operations = []
        for node in pass_nodes:
            if not isinstance(node, graph.Head):
                operations.append(_encode_operation(node, pass_indices, graph_indices))
                for output in node.heads if isinstance(node, graph.Forest) else [node]:
                    pass_indices[output] = len(pass_indices)
        pass_outputs = [node for node in pass_indices if node in exported_nodes]
        for node in pass_outputs:
            graph_indices[node] = len(graph_indices)
        passes.append(
            {
                "level": pass_.level,
                "operations": operations,
                "kept": tuple(pass_indices[node] for node in pass_outputs),
            }
        )
    outputs = tuple(graph_indices[node] for node in model_graph.outputs)
    return {"inputs": len(model_graph.inputs), "passes": passes, "outputs": outputs}


def encode_graph(model_graph: Graph) -> bytes:
    return serialize_params(encode_graph_section(model_graph))


def load_graph(model_graph: Graph) -> _core.Graph:
    return _core.Graph(encode_graph(model_graph))


def _encode_operation(
    node: FeatureMap, pass_indices: dict[FeatureMap, int], graph_indices: dict[FeatureMap, int]
) -> ParamDict:
    """Returns the section of the operation that computes `node`.

    `pass_indices` numbers the feature maps of the current pass, and `graph_indices` numbers the
    graph's inputs and the outputs of earlier passes.
    """

    def make_section(kind: str, taps: Iterable[Tap], params: ParamDict) -> ParamDict:
        triples = ((pass_indices[tap.feature_map], tap.dy, tap.dx) for tap in taps)
        return {"kind": kind, "taps": tuple(itertools.chain.from_iterable(triples)), **params}

    if isinstance(node, graph.Import):
        return {"kind": "import", "map": graph_indices[node.source]}
    if isinstance(node, graph.Filter):
        return make_section(
            "filter",
            node.weights,
            {
                "weights": tuple(node.weights.values()),
                "bias": node.bias or None,
                "shift": node.shift or None,
                "absolute": node.absolute or None,
            },
        )
    if isinstance(node, graph.MinMaxFilter):
        return make_section("extreme", node.taps, {"maximum": node.is_maximum})
    if isinstance(node, graph.Lookup):
        return make_section("lookup", [node.tap], {"table": node.table.tobytes()})
    for kind, operation_type in _TAP_ONLY_OPERATIONS.items():
        if isinstance(node, operation_type):
            return make_section(kind, node.taps, {})
    if not isinstance(node, graph.Forest):
        raise ValueError(
            f"the graph depends on an input feature map (level {node.level}) that is not in "
            "Graph.inputs, expected every input to be listed there"
        )
    trees = node.trees
    used_features, splits = np.unique(trees.features.ravel(), return_inverse=True)
    leaves, scales, shift = quantize_leaves(trees)
    tree_count, split_count = trees.features.shape
    return make_section(
        "forest",
        (node.features[index] for index in used_features),
        {
            "gate": pass_indices[node.gate.feature_map],
            "gate_low": node.gate.low,
            "gate_high": node.gate.high,
            "bases": tuple(pass_indices[base] for base in node.bases),
            "depth": split_count.bit_length(),
            "trees": tree_count,
            "shift": shift,
            "splits": splits.astype("<u2").tobytes(),
            "thresholds": trees.thresholds.tobytes(),
            "leaves": leaves.tobytes(),
            "scales": scales.tobytes(),
        },
    )


def decode_graph_section(section: ParamDict) -> Graph:
    """Builds a graph from a section that the core has validated and filled with defaults."""
    input_maps = graph.make_inputs(section["inputs"])
    graph_maps = input_maps.copy()
    for pass_section in section["passes"]:
        pass_ = Pass(pass_section["level"])
        pass_maps: list[FeatureMap] = []
        for operation in pass_section["operations"]:
            pass_maps += _decode_operation(operation, pass_, pass_maps, graph_maps)
        graph_maps += [pass_maps[index] for index in pass_section["kept"]]
    return Graph(input_maps, [graph_maps[index] for index in section["outputs"]])


def _decode_operation(
    params: ParamDict, pass_: Pass, pass_maps: list[FeatureMap], graph_maps: list[FeatureMap]
) -> list[FeatureMap]:
    """Returns the operation's outputs: one for each head of a forest, and otherwise one."""
    if (kind := params["kind"]) == "import":
        return [graph.Import(pass_, graph_maps[params["map"]])]
    triples = np.reshape(params["taps"], (-1, 3)).tolist()
    taps = [Tap(pass_maps[index], dy, dx) for index, dy, dx in triples]
    if kind == "filter":
        weights = dict(zip(taps, params["weights"], strict=True))
        return [
            graph.Filter(pass_, weights, params["bias"], params["shift"], bool(params["absolute"]))
        ]
    if kind == "extreme":
        return [graph.MinMaxFilter(pass_, taps, bool(params["maximum"]))]
    if kind == "lookup":
        return [graph.Lookup(pass_, taps[0], np.frombuffer(params["table"], np.int8))]
    if kind in _TAP_ONLY_OPERATIONS:
        return [_TAP_ONLY_OPERATIONS[kind](pass_, taps)]
    gate = graph.Gate(pass_maps[params["gate"]], params["gate_low"], params["gate_high"])
    bases = [pass_maps[index] for index in params["bases"]]
    tree_count = params["trees"]
    leaf_count = 2 ** params["depth"]
    shift = params["shift"]
    split_shape = (tree_count, leaf_count - 1)
    splits = np.frombuffer(params["splits"], "<u2").reshape(split_shape).astype(np.int64)
    thresholds = np.frombuffer(params["thresholds"], np.int8).reshape(split_shape)
    leaves = np.frombuffer(params["leaves"], np.int8).reshape(len(bases), tree_count, leaf_count)
    scales = np.frombuffer(params["scales"], np.int8).reshape(len(bases), tree_count)
    log_odds = (leaves * (scales[..., None] / 2**shift / _core.LOGIT_SCALE)).transpose(1, 2, 0)
    trees = graph.Trees(splits, thresholds, log_odds, (leaves, scales, shift))
    return graph.Forest(pass_, trees, taps, bases, gate).heads
