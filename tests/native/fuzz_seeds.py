"""fuzz_seeds.py DIRECTORY: writes a reduced payload of each shipped model as a fuzzing seed."""

import sys
from dataclasses import replace
from pathlib import Path

import greenseg
from greenseg.model_format import graph
from greenseg.model_format.codec import decode_model, encode_model
from greenseg.model_format.graph import Trees
from greenseg.model_format.model_spec import Preprocessor

for name in greenseg.shipped_models():
    spec = decode_model(greenseg.load(name))
    for node in [
        node for model_graph in spec.get_graphs() for node in model_graph.get_feature_maps()
    ]:
        if isinstance(node, graph.Forest):  # Keeps one tree of depth 2, with scaled-up leaves.
            trees = node.trees
            leaves = 4 * trees.leaves[:1, :: trees.leaves.shape[1] // 4]
            node.trees = Trees(trees.features[:1, :3], trees.thresholds[:1, :3], leaves)
    if spec.preprocessor.modality.needs_full_frame:
        spec = replace(spec, preprocessor=Preprocessor(**spec.preprocessor.params | {"side": 32}))
    Path(sys.argv[1], name).write_bytes(encode_model(replace(spec, card={}))[20:])
for path in (Path(__file__).parents[1] / "released").glob("format-1/*.gsm"):
    Path(sys.argv[1], path.name).write_bytes(path.read_bytes()[20:])
