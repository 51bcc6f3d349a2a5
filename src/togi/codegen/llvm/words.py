"""Makes words 32 bits wide, for the targets whose pointers are."""

from dataclasses import replace

import numpy as np

from togi.codegen.loops.ir import (
    For,
    Function,
    If,
    Immediate,
    Instruction,
    Register,
    Repeat,
    Statement,
    Switch,
    Type,
    Value,
)

_NARROW = np.iinfo(np.int32)


def with_narrow_words(function: Function) -> Function:
    return replace(
        function,
        parameters=tuple(map(_register, function.parameters)),
        body=_block(function.body),
        result=function.result and _type(function.result),
    )


def _type(kind: Type) -> Type:
    return Type(_NARROW.dtype, kind.lanes) if kind.pointer_sized else kind


def _register(register: Register) -> Register:
    return replace(register, type=_type(register.type)) if register.type.pointer_sized else register


def _value(value: Value) -> Value:
    if isinstance(value, Register):
        return _register(value)
    if not value.type.pointer_sized or isinstance(value.value, tuple):
        return replace(value, type=_type(value.type))
    # Nothing so large fits in memory, so it is a limit that stands for "no limit".
    return Immediate(min(max(value.value, _NARROW.min), _NARROW.max), _type(value.type))


def _block(statements: list[Statement]) -> list[Statement]:
    return list(map(_statement, statements))


def _statement(statement: Statement) -> Statement:
    match statement:
        case Instruction(result, op, operands, detail):
            return Instruction(result and _register(result), op, tuple(map(_value, operands)), detail)
        case For(counter, begin, end, step, body):
            return For(_register(counter), _value(begin), _value(end), step, _block(body))
        case Repeat(body):
            return Repeat(_block(body))
        case If(condition, body, otherwise):
            return If(condition, _block(body), _block(otherwise))
        case Switch(selector, cases):
            return Switch(_value(selector), list(map(_block, cases)))
