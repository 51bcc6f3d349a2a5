"""Writes TFLite files of one recurrent operator, with seeded weights."""

from dataclasses import dataclass

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from support.tflite_files import Input, one_operator, options, pack, schema

STEPS, BATCH, INPUTS, CELLS, PROJECTED = 5, 2, 6, 12, 7
ACTIVATION = schema.ActivationFunctionType


@dataclass(frozen=True)
class Variable:
    shape: tuple[int, ...]
    dtype: type = np.float32


@dataclass(frozen=True)
class Coded:
    """An operand with a scale. As an output, `operand` is its type."""

    operand: object
    scale: float
    zero_point: int = 0


def recurrent_file(kind, operands, builtin_options, outputs=(np.float32,), intermediates=()):
    """As `one_operator`, where an operand may also be a `Variable` or `Coded`."""
    plain = [getattr(operand, "operand", operand) for operand in operands]
    fed = [Input(x.shape, dtype=x.dtype) if isinstance(x, Variable) else x for x in plain]
    model = one_operator(kind, fed, builtin_options, len(outputs))
    graph = model.subgraphs[0]
    (operator,) = graph.operators
    for operand, index in zip(plain, operator.inputs, strict=True):
        if isinstance(operand, Variable):
            graph.inputs.remove(index)
            graph.tensors[index].isVariable = True
    operator.intermediates = list(range(len(graph.tensors), len(graph.tensors) + len(intermediates)))
    graph.tensors += [schema.TensorT(name=f"inner{n}", shape=[0]) for n in operator.intermediates]
    results = [*outputs, *intermediates]
    for result, index in zip(results, operator.outputs + operator.intermediates, strict=True):
        dtype = np.dtype(getattr(result, "operand", result))
        graph.tensors[index].type = getattr(schema.TensorType, dtype.name.upper())
    indices = operator.inputs + operator.outputs + operator.intermediates
    for given, index in zip([*operands, *results], indices, strict=True):
        if isinstance(given, Coded):
            parameters = schema.QuantizationParametersT(scale=[given.scale], zeroPoint=[given.zero_point])
            graph.tensors[index].quantization = parameters
    return pack(model)


class Weights:
    """Draws constants. `form` is "hybrid", "integer", or "float" for the hybrid ones as floats."""

    def __init__(self, form="float"):
        self.form, self.rng = form, np.random.default_rng(1)

    def matrix(self, *shape, dtype=np.int8):
        limit = np.iinfo(dtype).max
        codes, scale = (
            self.rng.integers(-limit, limit, shape).astype(dtype),
            self.rng.uniform(0.4, 0.8) / limit,
        )
        return Coded(codes, scale) if self.form in ("hybrid", "integer") else codes * np.float32(scale)

    def bias(self, length, scale=None):
        values = self.rng.uniform(-1, 1, length).astype(np.float32)
        return Coded((values / scale).astype(np.int32), scale) if self.form == "integer" else values

    def state(self, length, dtype=None, scale=None, zero_point=0):
        if self.form == "integer":
            return Coded(Variable((BATCH, length), dtype), scale, zero_point)
        return Variable((BATCH, length))

    def signal(self, *shape):
        return Coded(Input(shape, dtype=np.int8), 0.015, -9) if self.form == "integer" else Input(shape)


def sequence_shape(time_major, width=INPUTS):
    return (STEPS, BATCH, width) if time_major else (BATCH, STEPS, width)


def lstm_weights(draw, features, memory_scale=2**-11, width=INPUTS):
    """The 17 weights and biases, the two states, and the four factors of layer normalisation."""
    gates = ["cifg" not in features, True, True, True]
    outputs, is_normalized = PROJECTED if "projection" in features else CELLS, "norm" in features
    short = np.int16 if draw.form == "integer" else np.int8

    def each(make, present=gates):
        return [make(n) if wanted else None for n, wanted in enumerate(present)]

    def factors(_):
        values = draw.rng.uniform(0.5, 1, CELLS).astype(np.float32)
        return Coded((values * 2**15).astype(np.int16), 2**-15) if draw.form == "integer" else values

    def bias(gate):
        return draw.bias(CELLS, 2**-25 if is_normalized else 0.015 * getattr(forward[gate], "scale", 0))

    forward = each(lambda _: draw.matrix(CELLS, width))
    recurrent = each(lambda _: draw.matrix(CELLS) if "diagonal" in features else draw.matrix(CELLS, outputs))
    peepholes = each(
        lambda _: draw.matrix(CELLS, dtype=short), [g and "peephole" in features for g in gates[:3]]
    )
    biases, projection = each(bias), [None, None]
    if "projection" in features:
        matrix = draw.matrix(outputs, CELLS)
        projection = [matrix, draw.bias(outputs, 0.006 * getattr(matrix, "scale", 0))]
    states = [draw.state(outputs, np.int8, 0.008, 3), draw.state(CELLS, np.int16, memory_scale)]
    norms = each(factors, [gate and is_normalized for gate in gates])
    return [*forward, *recurrent, *peepholes, *biases, *projection], states, norms


def lstm(kind, form="float", features=(), memory_scale=2**-11, **settings):
    draw, settings = Weights(form), {"fusedActivationFunction": ACTIVATION.TANH} | settings
    weights, states, norms = lstm_weights(draw, features, memory_scale)
    if kind == "LSTM":
        shape, given = (BATCH, INPUTS), options("LSTM", **settings)
    else:
        shape = sequence_shape(settings.get("timeMajor"))
        given = options(
            "UnidirectionalSequenceLSTM", diagonalRecurrentTensors="diagonal" in features, **settings
        )
    operands = [draw.signal(*shape), *weights, *states, *norms]
    if form != "integer":
        return recurrent_file(kind, operands, given)
    output = Coded(np.int8, 0.008, 3)
    hidden = Coded(np.int8, 0.006, -5) if "projection" in features else output
    inner = [*(Coded(np.int16, 0.0003 + gate / 20000) for gate in range(4)), hidden]
    return recurrent_file(kind, operands, given, [output], inner)


def basic_lstm(is_integer):
    rng, width = np.random.default_rng(1), INPUTS + CELLS
    weights, bias = rng.integers(0, 256, (4 * CELLS, width)), rng.integers(-20000, 20000, 4 * CELLS)
    if is_integer:
        byte, word = (lambda x: Coded(x, 2**-7, 128)), (lambda x: Coded(x, 2**-11))
        operands = [
            byte(Input((BATCH, INPUTS), dtype=np.uint8)),
            byte(Input((BATCH, CELLS), dtype=np.uint8)),
            Coded(weights.astype(np.uint8), 0.01, 120),
            Coded(bias.astype(np.int32), 0.01 / 128),
            word(Input((BATCH, CELLS), dtype=np.int16)),
        ]
        outputs = [byte(np.uint8), word(np.int16), byte(np.uint8), Coded(np.int16, 2**-12)]
    else:
        state, outputs = Variable((BATCH, CELLS)), [np.float32] * 4
        operands = [
            Input((BATCH, INPUTS)),
            state,
            np.float32(weights / 200 - 0.6),
            np.float32(bias / 2e4),
            state,
        ]
    settings = options(
        "LSTM", kernelType=schema.LSTMKernelType.BASIC, fusedActivationFunction=ACTIVATION.TANH
    )
    return recurrent_file("LSTM", operands, settings, outputs)


def bidirectional(kind, form, auxiliary=None, features=(), **settings):
    """`auxiliary` is "weighed", for a second input to both directions, or "backward" for one's only input."""
    draw, shape = Weights(form), sequence_shape(settings.get("timeMajor"))
    if kind == "LSTM":
        ways = [lstm_weights(draw, each) for each in (["peephole", *features], features)]
        operands = [*ways[0][0], *ways[1][0], *ways[0][1], *ways[1][1]]
    else:
        operands = [*rnn_weights(draw), *rnn_weights(draw)]
    extra = [
        draw.matrix(CELLS, INPUTS) if auxiliary == "weighed" else None
        for _ in range(8 if kind == "LSTM" else 2)
    ]
    given = options(f"BidirectionalSequence{kind}", fusedActivationFunction=ACTIVATION.TANH, **settings)
    operands = [Input(shape), *operands, auxiliary and Input(shape), *extra]
    return recurrent_file(
        f"BIDIRECTIONAL_SEQUENCE_{kind}", operands, given, [np.float32] * (2 - given.mergeOutputs)
    )


def rnn_weights(draw):
    return [draw.matrix(CELLS, INPUTS), draw.matrix(CELLS, CELLS), draw.bias(CELLS), draw.state(CELLS)]


def rnn(form):
    given = options("RNN", fusedActivationFunction=ACTIVATION.RELU_N1_TO_1)
    return recurrent_file("RNN", [Input((BATCH, INPUTS)), *rnn_weights(Weights(form))], given)


def sequence_rnn(form="float", time_major=False, activation=ACTIVATION.TANH):
    given = options("SequenceRNN", timeMajor=time_major, fusedActivationFunction=activation)
    operands = [Input(sequence_shape(time_major)), *rnn_weights(Weights(form))]
    return recurrent_file("UNIDIRECTIONAL_SEQUENCE_RNN", operands, given)


def svdf(form, rank=2, length=3, has_bias=True):
    draw, is_integer = Weights(form), form == "integer"
    features, times = (
        draw.matrix(CELLS, INPUTS),
        draw.matrix(CELLS, length, dtype=np.int16 if is_integer else np.int8),
    )
    bias = draw.bias(CELLS // rank, 0.002 * getattr(times, "scale", 0)) if has_bias else None
    operands = [
        draw.signal(BATCH, INPUTS),
        features,
        times,
        bias,
        draw.state(CELLS * length, np.int16, 0.002),
    ]
    given = options("SVDF", rank=rank, fusedActivationFunction=ACTIVATION.RELU)
    return recurrent_file("SVDF", operands, given, [Coded(np.int8, 0.03, -20) if is_integer else np.float32])


def litert_calls(content, count=3):
    """Seeded feeds, each with what one interpreter gives for it."""
    interpreter, rng = Interpreter(model_content=content, num_threads=1), np.random.default_rng(0)
    interpreter.allocate_tensors()
    for _ in range(count):
        feeds = {}
        for port in interpreter.get_input_details():
            low, high = (-2, 2) if port["dtype"] == np.float32 else _range_of(port["dtype"])
            feeds[port["name"]] = rng.uniform(low, high, port["shape"]).astype(port["dtype"])
            interpreter.set_tensor(port["index"], feeds[port["name"]])
        interpreter.invoke()
        yield feeds, {y["name"]: interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()}


def _range_of(dtype):
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def fed(content):
    """The file, and feeds for it."""
    return content, next(litert_calls(content))[0]
