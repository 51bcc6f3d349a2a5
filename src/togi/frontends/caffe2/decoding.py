"""Decodes a NetDef, binary or text. Its schema is built here at run time, so no protoc is needed."""

import functools
import re
from typing import Any

import numpy as np
from google.protobuf import (  # type: ignore[import-untyped, unused-ignore]
    descriptor_pb2,
    descriptor_pool,
    message,
    message_factory,
    text_format,
)

from togi.frontends.caffe2.records import Net, Operator
from togi.frontends.source import DamageError
from togi.specs import Array

# The fields that bear on the mathematics, as name, number and type. A star marks one that repeats.
_MESSAGES = {
    "NetDef": "name 1 bytes, op 2 OperatorDef*, external_input 7 bytes*, external_output 8 bytes*",
    "OperatorDef": "input 1 bytes*, output 2 bytes*, name 3 bytes, type 4 bytes, arg 5 Argument*",
    "Argument": "name 1 bytes, f 2 float, i 3 int64, s 4 bytes, floats 5 float*, ints 6 int64*, "
    "strings 7 bytes*, n 8 NetDef",
}
# A binary net has a tag below 9 among its first bytes, or soon after: that of an argument, say.
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_SNIFFED_BYTES = 4096


def decode_net(content: memoryview) -> Net:
    proto = _net_class()()
    try:
        if _CONTROL_CHARACTER.search(content[:_SNIFFED_BYTES]):
            proto.ParseFromString(content)
        else:
            text_format.Parse(str(content, "utf-8-sig"), proto, allow_unknown_field=True)
    except (message.DecodeError, UnicodeDecodeError, RecursionError):
        raise DamageError("it is truncated or damaged") from None
    except text_format.ParseError as error:
        place = f" at line {error.GetLine()}" if error.GetLine() else ""
        raise DamageError(f"its text is truncated or damaged{place}") from None
    return _net(proto)


@functools.cache
def _net_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="caffe2.proto", package="caffe2")
    for message_name, fields in _MESSAGES.items():
        declared = file.message_type.add(name=message_name)
        for name, number, starred in map(str.split, fields.split(",")):
            field, kind = declared.field.add(name=name, number=int(number)), starred.rstrip("*")
            field.label = field.LABEL_OPTIONAL if kind == starred else field.LABEL_REPEATED
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".caffe2.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()  # Not the default one, in which Caffe2 itself may have its own.
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("caffe2.NetDef"))


def _net(proto: Any) -> Net:
    operators = [_operator(operator, number) for number, operator in enumerate(proto.op)]
    return Net(_text(proto.name), operators, _texts(proto.external_input), _texts(proto.external_output))


def _operator(proto: Any, number: int) -> Operator:
    kind, inputs, outputs = _text(proto.type), _texts(proto.input), _texts(proto.output)
    if not kind or not all((*inputs, *outputs)):
        raise DamageError(f"operator {number} lacks its type or the name of a blob")
    arguments = {_text(argument.name): _value(argument) for argument in proto.arg}
    return Operator(kind, _text(proto.name) or next(iter(outputs), kind), inputs, outputs, arguments)


def _value(argument: Any) -> Array | bytes | Net:
    if argument.HasField("n"):
        return _net(argument.n)
    if argument.HasField("s") or argument.strings:
        return argument.s + b"".join(argument.strings)
    if argument.HasField("f") or argument.floats:
        return np.array(argument.floats or [argument.f], np.float32)
    return np.array([argument.i] if argument.HasField("i") else argument.ints, np.int64)


def _text(field: bytes) -> str:
    return field.decode(errors="backslashreplace")


def _texts(fields: Any) -> list[str]:
    return [_text(field) for field in fields]
