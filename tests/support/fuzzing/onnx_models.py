"""Damaged forms of the cases of ONNX's node suite."""

import copy
from collections import defaultdict
from functools import cache, partial

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import AttributeProto, helper, numpy_helper

from support.fuzzing.damage import awkward_integer, awkward_real, damaged_as, damaged_bytes
from support.fuzzing.running import compile_and_run
from support.node_suite import arrays_of, node_cases

_MOST_NODES, _MOST_BYTES = 12, 20_000
_SPARED = ("producer_name", "doc_string", "denotation")


@cache
def corpus():
    """Models and their inputs, in one list for each set of operators, so that each is as likely."""
    groups = defaultdict(list)
    for _, case in sorted(node_cases().items()):
        graph, inputs = case.model.graph, arrays_of(case.data_sets[0][0])
        if len(graph.node) <= _MOST_NODES and sum(getattr(x, "nbytes", 0) for x in inputs) <= _MOST_BYTES:
            examples = {value.name: x for value, x in zip(graph.input, inputs, strict=False)}
            groups[frozenset(node.op_type for node in graph.node)].append((case.model, examples))
    return list(groups.values())


def prepare(random, folder):
    original, examples = random.choice(random.choice(corpus()))
    model, path = copy.deepcopy(original), folder / "model.onnx"
    _make_weights(model, examples, random)
    _loosen_shapes(model, random)
    if random.random() < 0.25:
        random.choice(_OTHER_FORMS)(model, folder)
    manner = random.random()
    if manner < 0.15:
        content = damaged_bytes(model.SerializeToString(), random)
    elif manner < 0.55:
        content = damaged_as(_serialized, _tree(model), random, spared=_SPARED)
    else:
        for _ in range(random.choice([1, 1, 2])):
            random.choice(_EDITS)(model, random)
        content = model.SerializeToString()
    path.write_bytes(content)
    return partial(compile_and_run, path, examples, may_loop=b"Loop" in content)


def _tree(message):
    def plain(value):
        if isinstance(value, Message):
            return _tree(value)
        return value if isinstance(value, str | bytes | int | float) else [plain(item) for item in value]

    return {field.name: plain(value) for field, value in message.ListFields()}


def _serialized(tree):
    return onnx.ModelProto(**tree).SerializeToString()


def _make_weights(model, examples, random):
    """Shapes and axes become constants more often than data does. With no input left, everything folds."""
    graph, folds = model.graph, random.random() < 0.15
    for position, value in reversed(list(enumerate(graph.input))):
        x = examples.get(value.name)
        if not (isinstance(x, np.ndarray) and value.type.HasField("tensor_type")):
            continue
        if folds or (position and random.random() < (0.8 if x.size <= 8 else 0.4)):
            graph.initializer.append(numpy_helper.from_array(x, value.name))
            del graph.input[position]


def _loosen_shapes(model, random):
    """A declared result would stop most damage before it reached the later stages."""
    if random.random() < 0.85:
        for value in model.graph.output:
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")
    if random.random() < 0.2:
        for value in model.graph.input:
            for dimension in value.type.tensor_type.shape.dim:
                if random.random() < 0.5:
                    dimension.dim_param = f"n{dimension.dim_value}"


def _as_function(model, folder):
    graph = model.graph
    inputs, outputs = [x.name for x in (*graph.input, *graph.initializer)], [y.name for y in graph.output]
    model.functions.append(
        helper.make_function("local", "f", inputs, outputs, graph.node, model.opset_import)
    )
    model.opset_import.add(domain="local", version=1)
    del graph.node[:]
    graph.node.append(helper.make_node("f", inputs, outputs, domain="local"))


def _as_branches(model, folder):
    graph = model.graph
    body, names = helper.make_graph(graph.node, "body", [], graph.output), []
    for value in graph.output:
        value.name += "/chosen"
        names.append(value.name)
    del graph.node[:]
    graph.input.append(helper.make_tensor_value_info("condition", onnx.TensorProto.BOOL, [1]))
    graph.node.append(helper.make_node("If", ["condition"], names, then_branch=body, else_branch=body))


def _with_external_data(model, folder):
    onnx.external_data_helper.convert_model_to_external_data(model, location="data", size_threshold=0)
    onnx.external_data_helper.write_external_data_tensors(model, str(folder))


def _with_sparse_weights(model, folder):
    for tensor in model.graph.initializer:
        flat = numpy_helper.to_array(tensor).reshape(-1)
        values, indices = (
            numpy_helper.from_array(flat, tensor.name),
            numpy_helper.from_array(np.arange(flat.size)),
        )
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, tensor.dims))
    del model.graph.initializer[:]


_OTHER_FORMS = [_as_function, _as_branches, _with_external_data, _with_sparse_weights]


def _all_nodes(nodes):
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g.node)


def _any_node(model, random):
    bodies = [model.graph, *model.functions]
    return random.choice([node for body in bodies for node in _all_nodes(body.node)])


def _set_attribute(model, random):
    """One that the operator has, with a value of the right kind."""
    node = _any_node(model, random)
    if not onnx.defs.has(node.op_type, node.domain):
        return
    if not (formals := onnx.defs.get_schema(node.op_type, node.domain).attributes):
        return
    name = random.choice(sorted(formals))
    attribute = next((x for x in node.attribute if x.name == name), None) or node.attribute.add(name=name)
    attribute.type = int(formals[name].type)
    if attribute.type == AttributeProto.INT:
        attribute.i = _integer(random, attribute.i)
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f = awkward_real(random)
    elif attribute.type == AttributeProto.INTS:
        values = attribute.ints
        values.extend([] if values else [1] * random.choice([1, 2, 4]))
        values[at] = _integer(random, values[at := random.randrange(len(values))])


def _integer(random, near):
    return awkward_integer(random, near % 2**62)


def _edit_weight(model, random):
    """Its data goes on fitting its shape."""
    tensors = [x for x in model.graph.initializer if x.HasField("raw_data") and not x.external_data]
    if not tensors:
        return _edit_input(model, random)
    tensor = random.choice(tensors)
    array = numpy_helper.to_array(tensor).copy()
    if array.size and array.dtype.kind in "iuf" and random.random() < 0.65:
        value = awkward_real(random) if array.dtype.kind == "f" else awkward_integer(random)
        at = random.randrange(array.size) if random.random() < 0.8 else slice(None)
        array.flat[at] = np.array(value).astype(array.dtype)
    else:
        array = np.resize(array, _other_shape(array.shape, lambda: random.randrange(6), random))
    return tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _edit_input(model, random):
    """Half of the time, an extent changes wherever it stands, so that the inputs still agree."""
    if not (
        shapes := [x.type.tensor_type.shape for x in model.graph.input if x.type.HasField("tensor_type")]
    ):
        return
    shape = random.choice(shapes)
    extents = [dimension.dim_value for dimension in shape.dim]
    if extents and random.random() < 0.5:
        old, new = random.choice(extents), awkward_integer(random)
        for dimension in (dimension for each in shapes for dimension in each.dim):
            if dimension.dim_value == old:
                dimension.dim_value = new
        return
    del shape.dim[:]
    for extent in _other_shape(extents, partial(awkward_integer, random), random):
        shape.dim.add(dim_value=extent)


def _other_shape(shape, draw_extent, random):
    shape = list(shape)
    at = random.randrange(len(shape) + 1)
    ones = [1] * random.choice([1, 1, 1, 2, 9, 12, 28])
    return random.choice(
        [[], [*shape[:at], *ones, *shape[at:]], shape[:at] + shape[at + 1 :]]
        + [[*shape[:at], draw_extent(), *shape[at + 1 :]]] * 3
    )[:32]


def _retype(model, random):
    """Every input and output of one type gets another."""
    types = [x.type.tensor_type for x in (*model.graph.input, *model.graph.output)]
    old, new = random.choice(types).elem_type, random.randrange(len(onnx.TensorProto.DataType.keys()) + 1)
    for each in types:
        if old and each.elem_type == old:
            each.elem_type = new


def _swap_operator(model, random):
    donor, node = _any_node(random.choice(random.choice(corpus()))[0], random), _any_node(model, random)
    node.op_type, node.domain = donor.op_type, donor.domain
    del node.attribute[:]
    node.attribute.extend(donor.attribute)


def _change_opset(model, random):
    random.choice(model.opset_import).version = random.randrange(onnx.defs.onnx_opset_version() + 1)


_EDITS = [*[_set_attribute, _edit_weight, _edit_input] * 3, _retype, _swap_operator, _change_opset]
