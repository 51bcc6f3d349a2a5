"""Builds small quantised models, and runs them in togi and in each of LiteRT's kernel sets."""

from dataclasses import dataclass

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import togi
from support.bounds import assert_reads_in_range
from support.graphs import model_of, node
from support.tflite_files import Input, one_operator, pack, schema
from togi import host
from togi.frontends import read_model
from togi.graph import declare_model, evaluate_model, with_integer_operators
from togi.targets import TARGET_NAMES, resolve_target

KERNEL_SETS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimised": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "default": OpResolverType.AUTO,
}


@dataclass(frozen=True)
class Coded:
    """A quantised tensor. Several scales run along `axis`."""

    values: np.ndarray
    scale: object
    zero_point: int = 0
    axis: int = 0
    fed: bool = True


def weights(values, scale, zero_point=0, axis=0):
    return Coded(values, scale, zero_point, axis, fed=False)


def codes(dtype, *shape, seed=0):
    """Uniform over the whole type, with both extremes."""
    limits = np.iinfo(dtype)
    values = np.random.default_rng([seed, *shape]).integers(limits.min, limits.max, shape, dtype, True)
    values.flat[0], values.flat[-1] = limits.min, limits.max
    return values


def tflite_layer(kind, operands, builtin_options, output):
    """A file and its feeds. `output` is a type, a scale and a zero point. Plain arrays are constants."""
    described = [
        (Input(x.values.shape, dtype=x.values.dtype) if x.fed else x.values) if isinstance(x, Coded) else x
        for x in operands
    ]
    model = one_operator(kind, described, builtin_options, output_dtype=output[0])
    graph = model.subgraphs[0]
    indices = [*graph.operators[0].inputs, *graph.outputs]
    for index, x in zip(indices, [*operands, Coded(None, *output[1:])], strict=True):
        if isinstance(x, Coded) and x.scale is not None:
            scales = np.float32(x.scale).reshape(-1)
            graph.tensors[index].quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[x.zero_point] * len(scales), quantizedDimension=x.axis
            )
    feeds = {f"x{n}": x.values for n, x in enumerate(operands) if isinstance(x, Coded) and x.fed}
    return pack(model), feeds


def qdq_group(operator, operands, output, after=(), opset=21, **attributes):
    """An ONNX model and its feeds. The nodes `after` take 'real' on to 'result', which is quantised."""
    nodes, feeds, constants, inputs = [], {}, {}, []
    for number, x in enumerate(operands):
        name = f"x{number}"
        if isinstance(x, Coded):
            (feeds if x.fed else constants)[name] = x.values
            constants[f"s{number}"] = np.array(x.scale, np.float32)
            constants[f"z{number}"] = np.full(np.shape(x.scale), x.zero_point, x.values.dtype)
            nodes.append(node("DequantizeLinear", f"{name} s{number} z{number}", f"r{number}", axis=x.axis))
        elif x is not None:
            constants[name] = x
        inputs.append(f"r{number}" if isinstance(x, Coded) else "_" if x is None else name)
    dtype, scale, zero_point = output
    constants |= {"sy": np.float32(scale), "zy": np.array(zero_point, dtype)}
    nodes.append(
        node(operator, " ".join(inputs), "real" if after else "result", name="subject", **attributes)
    )
    nodes += [*after, node("QuantizeLinear", "result sy zy")]
    return model_of(nodes, feeds, constants, opset=opset, dtype=dtype), feeds


def litert(source, kernels):
    """A function from feeds to the first output."""
    given = {"model_content": source} if isinstance(source, bytes) else {"model_path": str(source)}
    interpreter = Interpreter(**given, num_threads=1, experimental_op_resolver_type=KERNEL_SETS[kernels])
    interpreter.allocate_tensors()

    def run(feeds):
        for detail in interpreter.get_input_details():
            interpreter.set_tensor(detail["index"], feeds[detail["name"]])
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])

    return run


def run_togi(source, feeds, rounding="fast"):
    """The first output, on which generated code and the evaluator must agree to the bit."""
    model = read_model(source)
    assert_reads_in_range(declare_model(model, {n: x.shape for n, x in feeds.items()}, rounding).outputs)
    evaluated = next(iter(evaluate_model(model, feeds, rounding).values()))
    compiled = togi.compile(source, rounding=rounding, threads=1, cache=False).run(feeds)
    np.testing.assert_array_equal(next(iter(compiled.values())), evaluated, strict=True)
    return evaluated


def operators_of(source, rounding="fast"):
    """The operators that are left after the rewrite."""
    graph = with_integer_operators(read_model(source), rounding).graph
    return [f"{each.domain}.{each.op_type}".lstrip(".") for each in graph]


def steps_apart(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    return int(abs(actual.astype(np.int64) - expected).max())


def runnable_targets():
    targets = (
        target for target in map(resolve_target, TARGET_NAMES) if target.architecture == host.architecture()
    )
    return [target.name for target in targets if target.features <= host.cpu_features()]
