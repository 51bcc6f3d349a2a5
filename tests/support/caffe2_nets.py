"""Writes Caffe2 nets byte by byte, or as text, with nothing from togi's reader. It needs NumPy alone."""

import json

import numpy as np

_FILLS = {
    "float32": "GivenTensorFill",
    "float64": "GivenTensorDoubleFill",
    "int16": "GivenTensorInt16Fill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
}
_NUMBERS = {"input": 1, "output": 2, "type": 4, "arg": 5, "op": 2, "external_input": 7, "external_output": 8}
_NUMBERS.update(name=1, f=2, i=3, s=4, floats=5, ints=6, strings=7, n=8, engine=7)


class Message(list):
    """Pairs of a field's name and its value."""


def op(kind, inputs="x", outputs="y", engine=None, **arguments):
    blobs = [("input", name) for name in inputs.split()] + [("output", name) for name in outputs.split()]
    fields = [*blobs, ("type", kind), *(("arg", _argument(*each)) for each in arguments.items())]
    return Message(fields + [("engine", engine)] * bool(engine))


def net(*operators, inputs="", outputs=""):
    return Message(
        [("op", operator) for operator in operators]
        + [("external_input", name) for name in inputs.split()]
        + [("external_output", name) for name in outputs.split()]
    )


def fill(name, array):
    if array.dtype == np.uint8:
        return op("GivenTensorByteStringToUInt8Fill", "", name, shape=array.shape, values=[array.tobytes()])
    values = array.reshape(-1).astype(np.float32 if array.dtype.kind == "f" else np.int64)
    return op(_FILLS[array.dtype.name], "", name, shape=array.shape, values=values)


def write_model(folder, predict, weights=(), value_info=None, suffix=".pb"):
    """`weights` are operators, or arrays by name."""
    fills = [fill(*each) for each in weights.items()] if isinstance(weights, dict) else weights
    folder.mkdir(exist_ok=True)
    for name, message in (("init_net", net(*fills)), ("predict_net", predict)):
        (folder / f"{name}{suffix}").write_bytes(
            binary(message) if suffix == ".pb" else text(message).encode()
        )
    if value_info is not None:
        (folder / "value_info.json").write_text(json.dumps(value_info))
    return folder


def binary(message):
    return b"".join(_field(_NUMBERS[name], value) for name, value in message)


def text(message):
    lines = []
    for name, value in message:
        if isinstance(value, Message):
            lines.append(f"{name} {{\n{text(value)}}}\n")
        elif isinstance(value, (str, bytes)):
            data = value.encode() if isinstance(value, str) else value
            escaped = "".join(chr(c) if chr(c).isalnum() and c < 128 else f"\\{c:03o}" for c in data)
            lines.append(f'{name}: "{escaped}"\n')
        else:
            lines += [f"{name}: {number!r}\n" for number in np.reshape(value, -1).tolist()]
    return "".join(lines)


def _argument(name, value):
    if isinstance(value, (Message, str, bytes)):
        return Message([("name", name), ("n" if isinstance(value, Message) else "s", value)])
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        return Message([("name", name), *(("strings", each) for each in value)])
    array = np.asarray(value)
    single, repeated = ("f", "floats") if array.dtype.kind == "f" else ("i", "ints")
    array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
    return Message([("name", name), (repeated if array.ndim else single, array.reshape(-1))])


def _field(number, value):
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":  # not packed, as Caffe2 writes them
        run = np.empty(value.size, [("tag", "u1"), ("value", "<f4")])
        run["tag"], run["value"] = number << 3 | 5, value
        return run.tobytes()
    if isinstance(value, np.ndarray):
        return b"".join(_varint(number << 3) + _varint(n % 2**64) for n in value.tolist())
    data = (
        binary(value) if isinstance(value, Message) else value.encode() if isinstance(value, str) else value
    )
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
