"""The peers' networks, in float32 and in int8. StarDist's under ONNX Runtime is the baseline.

They have the published layer shapes and random weights, on which time does not depend. Batch
normalization is folded into the convolutions. Only the network is timed, not its normalization or
its post-processing, which favours it.
"""

import math
import os
from collections.abc import Callable

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["CI"] = "true"  # OpenVINO and NNCF then send no usage reports

import numpy as np
import onnx
import onnxruntime
from common import Job, measure_min_time_s
from onnx import numpy_helper, parser

_STARDIST_PARAMETERS = 1_425_761


class _GraphBuilder:
    """A graph in ONNX's text syntax, written one layer at a time."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.tensors = {"upsample_scales": np.float32([1, 1, 2, 2])}
        self.channels = {"tile": 3}
        self._rng = np.random.default_rng(0)

    def add_layer(self, call: str, channels: int) -> str:
        name = f"layer{len(self.lines)}"
        self.lines.append(f"{name} = {call}")
        self.channels[name] = channels
        return name

    def add_convolutions(
        self, source: str, *widths: int, size: int = 3, stride: int = 1, activation: str = "Relu"
    ) -> str:
        for width in widths:
            shape = (width, self.channels[source], size, size)
            key = len(self.lines)
            weight_std = np.float32(np.sqrt(1 / np.prod(shape[1:])))
            self.tensors[f"kernel{key}"] = self._rng.standard_normal(shape, np.float32) * weight_std
            self.tensors[f"bias{key}"] = np.zeros(width, np.float32)
            attributes = f"pads = {[size // 2] * 4}, strides = {[stride] * 2}"
            call = f"Conv <{attributes}> ({source}, kernel{key}, bias{key})"
            source = self.add_layer(f"{activation}({self.add_layer(call, width)})", width)
        return source

    def add_max_pooling(self, source: str, size: int = 2) -> str:
        attributes = f"kernel_shape = {[size] * 2}, strides = [2, 2], pads = {[size % 2] * 4}"
        return self.add_layer(f"MaxPool <{attributes}> ({source})", self.channels[source])

    def add_upsampling(self, source: str) -> str:
        return self.add_layer(
            f'Resize <mode = "nearest"> ({source}, , upsample_scales)', self.channels[source]
        )

    def add_concatenation(self, a: str, b: str) -> str:
        return self.add_layer(f"Concat <axis = 1> ({a}, {b})", self.channels[a] + self.channels[b])

    def add_tensors(self, a: str, b: str) -> str:
        return self.add_layer(f"Add({a}, {b})", self.channels[a])

    def build_model(self, side: int, stride: int, *outputs: str) -> onnx.ModelProto:
        side = -(-side // stride) * stride
        results = ", ".join(f"float[1, {self.channels[name]}, ?, ?] {name}" for name in outputs)
        model = parser.parse_model(
            f'<ir_version: 8, opset_import: ["" : 17]> peer (float[1, 3, {side}, {side}] tile) '
            f"=> ({results}) {{ {' '.join(self.lines)} }}"
        )
        model.graph.initializer.extend(
            numpy_helper.from_array(v, k) for k, v in self.tensors.items()
        )
        return model


def build_stardist(side: int) -> onnx.ModelProto:
    """Returns StarDist 2D, for RGB, with 32 rays on a grid of 2."""
    builder = _GraphBuilder()
    skips = []
    layer = builder.add_convolutions("tile", 32, 32)
    for width in (32, 64, 128):
        skips.append(
            layer := builder.add_convolutions(builder.add_max_pooling(layer), width, width)
        )
    layer = builder.add_convolutions(builder.add_max_pooling(layer), 256, 128)
    for widths in ((128, 64), (64, 32), (32, 32, 128)):
        layer = builder.add_convolutions(
            builder.add_concatenation(builder.add_upsampling(layer), skips.pop()), *widths
        )
    heads = [
        builder.add_convolutions(layer, n, size=1, activation=f)
        for n, f in ((1, "Sigmoid"), (32, "Identity"))
    ]
    model = builder.build_model(side, 16, *heads)
    if (count := count_parameters(model)) != _STARDIST_PARAMETERS:
        raise AssertionError(f"the network has {count} parameters, expected {_STARDIST_PARAMETERS}")
    return model


def build_instanseg(side: int) -> onnx.ModelProto:
    """Returns InstanSeg's residual U-Net, which works on a 40x image at half its resolution."""
    builder = _GraphBuilder()
    skips = []
    layer = "tile"

    def add_residual_block(source: str, width: int, skip: str | None = None) -> str:
        inner = builder.add_convolutions(source, width)
        if skip:
            inner = builder.add_tensors(inner, builder.add_convolutions(skip, width, size=1))
        middle = builder.add_tensors(
            builder.add_convolutions(source, width, size=1), builder.add_convolutions(inner, width)
        )
        return builder.add_tensors(middle, builder.add_convolutions(middle, width, width))

    for width in (32, 64, 128, 256):
        skips.append(
            layer := add_residual_block(builder.add_max_pooling(layer) if skips else layer, width)
        )
    for skip in skips[-2::-1]:
        layer = add_residual_block(builder.add_upsampling(layer), builder.channels[skip], skip)
    return builder.build_model(
        side // 2, 8, builder.add_convolutions(layer, 5, size=1, activation="Identity")
    )


def build_unet(side: int) -> onnx.ModelProto:
    """Returns a U-Net with a ResNet-34 encoder: the 24 million parameters of NS-GUSL's Table 10."""
    builder = _GraphBuilder()
    skips = [builder.add_convolutions("tile", 64, size=7, stride=2)]
    layer = builder.add_max_pooling(skips[0], 3)
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for _ in range(blocks):
            stride = width // builder.channels[layer]
            inner = builder.add_convolutions(
                builder.add_convolutions(layer, width, stride=stride), width, activation="Identity"
            )
            if stride > 1:
                layer = builder.add_convolutions(
                    layer, width, size=1, stride=2, activation="Identity"
                )
            layer = builder.add_layer(f"Relu({builder.add_tensors(layer, inner)})", width)
        skips.append(layer)
    skips.pop()
    for width in (256, 128, 64, 32, 16):
        layer = builder.add_upsampling(layer)
        layer = builder.add_convolutions(
            builder.add_concatenation(layer, skips.pop()) if skips else layer, width, width
        )
    return builder.build_model(side, 32, builder.add_convolutions(layer, 1, activation="Sigmoid"))


def count_parameters(model: onnx.ModelProto) -> int:
    return sum(
        math.prod(tensor.dims)
        for tensor in model.graph.initializer
        if tensor.name != "upsample_scales"
    )


def count_operations(model: onnx.ModelProto) -> int:
    """Uses greenseg's convention: a multiply-add counts as two, an add or a compare as one."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.value_info, *graph.output)
    sizes = {v.name: math.prod(d.dim_value for d in v.type.tensor_type.shape.dim) for v in values}
    kernels = {tensor.name: math.prod(tensor.dims[1:]) for tensor in graph.initializer}

    def count_operations_per_output(node: onnx.NodeProto) -> int:
        if node.op_type == "Conv":
            return 2 * kernels[node.input[1]]
        if node.op_type == "MaxPool":
            return math.prod(onnx.helper.get_node_attr_value(node, "kernel_shape")) - 1
        return {"Add": 1, "Relu": 1, "Sigmoid": 4}.get(node.op_type, 0)

    return sum(count_operations_per_output(node) * sizes[node.output[0]] for node in graph.node)


def make_runner(model: onnx.ModelProto) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    tile = np.random.default_rng(0).random(session.get_inputs()[0].shape, np.float32)
    return lambda: session.run(None, {"tile": tile})


def measure_baseline_ms() -> float:
    return 1000 * measure_min_time_s(make_runner(build_stardist(1000)), 4)


def make_int8_runner(model: onnx.ModelProto) -> Callable[[], object]:
    """Quantizes with NNCF and runs with OpenVINO on one thread, the fastest runtime tested."""
    import nncf
    import openvino

    core = openvino.Core()
    network = core.read_model(model.SerializeToString(), b"")
    tile = np.random.default_rng(0).random(list(network.input().shape), np.float32)
    network = nncf.quantize(network, nncf.Dataset([tile]), subset_size=1)
    inference_request = core.compile_model(
        network, "CPU", {"INFERENCE_NUM_THREADS": 1}
    ).create_infer_request()
    return lambda: inference_request.infer([tile], share_inputs=True, share_outputs=True)


def make_stardist_jobs() -> dict[str, Job]:
    """Returns jobs for one 40x megapixel. The first is the baseline, the last the fastest peer."""
    return {
        "StarDist": ([make_runner(build_stardist(1000))], 1),
        "StarDist at half size": ([make_runner(build_stardist(500))], 1),
        "StarDist at half size in int8": ([make_int8_runner(build_stardist(500))], 1),
    }
