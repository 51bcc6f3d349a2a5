"""The loop IR as text."""

from collections.abc import Iterator

from togi.codegen.loops.ir import For, Function, If, Instruction, Repeat, Statement, Switch


def format_function(function: Function) -> str:
    parameters = ", ".join(f"{parameter}: {parameter.type}" for parameter in function.parameters)
    return "\n".join([f"function {function.name}({parameters}):", *_block(function.body)])


def _block(statements: list[Statement]) -> Iterator[str]:
    return ("  " + line for statement in statements for line in _lines(statement))


def _lines(statement: Statement) -> Iterator[str]:
    match statement:
        case Instruction(result, op, operands, detail):
            assigned = f"{result}: {result.type} = " if result else ""
            yield " ".join([f"{assigned}{op}{'' if detail is None else [detail]}", *map(str, operands)])
        case For(counter, begin, end, step, body):
            yield f"for {counter} in range({begin}, {end}, {step}):"
            yield from _block(body)
        case Repeat(body):
            yield "repeat:"
            yield from _block(body)
        case If(condition, body, otherwise):
            yield f"if {condition}:"
            yield from _block(body)
            if otherwise:
                yield "else:"
                yield from _block(otherwise)
        case Switch(selector, cases):
            for number, body in enumerate(cases):
                yield f"case {selector} == {number}:"
                yield from _block(body)
