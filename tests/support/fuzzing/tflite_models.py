"""Damaged forms of small TFLite files that between them have nearly every operator."""

from collections import defaultdict
from functools import cache, partial

import numpy as np

from support import mediapipe_operators, tflite_graphs, tflite_recurrent
from support.builtin_cases import CASES
from support.fuzzing.damage import damaged_as, damaged_bytes
from support.fuzzing.running import compile_and_run
from support.tflite_detection import detector
from support.tflite_files import Input, make_sparse, one_operator, pack, schema, unpack

_SPARED = ("version", "description", "debugMetadataIndex", "offset", "size")
_TYPED_DATA = {
    schema.TensorType.FLOAT32: np.float32,
    schema.TensorType.INT32: np.int32,
    schema.TensorType.INT64: np.int64,
}


def _sparse_layer():
    weights = np.eye(4, 8, dtype=np.float32)
    model = one_operator("FULLY_CONNECTED", [Input((2, 8)), weights])
    return make_sparse(model, 1, weights, (0, 1, 2), {1: 4}, [1])


_WHOLE_MODELS = [
    tflite_graphs.running_sum,
    tflite_graphs.counted_lookup,
    tflite_graphs.ever_longer,
    tflite_graphs.account,
    tflite_graphs.branching_loop,
    partial(tflite_recurrent.lstm, "LSTM", "float", ("peephole", "projection")),
    partial(tflite_recurrent.lstm, "UNIDIRECTIONAL_SEQUENCE_LSTM", "integer", ("projection",)),
    partial(tflite_recurrent.basic_lstm, True),
    partial(tflite_recurrent.svdf, "float"),
    partial(tflite_recurrent.svdf, "integer"),
    tflite_recurrent.sequence_rnn,
    mediapipe_operators.attention,
    mediapipe_operators.hourglass,
    detector,
    _sparse_layer,
]


@cache
def corpus():
    groups = defaultdict(list)
    for case in CASES:
        groups[case.kind].append(case)
    return list(groups.values())


def prepare(random, folder):
    if random.random() < 0.25:
        content, examples = _content(random.choice(_WHOLE_MODELS)()), {}
    else:
        content, examples = random.choice(random.choice(corpus())).written(is_dynamic=random.random() < 0.2)
    model = _unpacked(content)
    may_loop = any(code.builtinCode == schema.BuiltinOperator.WHILE for code in model.operatorCodes)
    if random.random() < 0.2:
        content = damaged_bytes(_packed(model), random)
    else:
        content = damaged_as(_packed, model, random, spared=_SPARED)
    (path := folder / "model.tflite").write_bytes(content)
    return partial(compile_and_run, path, examples, may_loop=may_loop)


def _content(model):
    model = model[0] if isinstance(model, tuple) else model
    if isinstance(model, bytes):
        return model
    return pack(getattr(model, "model", model))


def _unpacked(content):
    """With typed buffers, so that damage gives a shape or an axis an awkward value."""
    model = unpack(content)
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors):
        buffer = model.buffers[tensor.buffer]
        if buffer.data is not None and tensor.type in _TYPED_DATA:
            buffer.data = buffer.data.view(_TYPED_DATA[tensor.type])
    for index in model.subgraphs[0].outputs:
        model.subgraphs[0].tensors[index].hasRank = False  # The cases record no shapes for their results.
    return model


def _packed(model):
    for buffer in model.buffers or ():
        if buffer.data is not None:
            buffer.data = buffer.data.view(np.uint8)
    return pack(model)
