"""Types, literals, indices and primitives in OpenCL C.

A boolean is an int with all of its bits equal, as the comparisons of vectors give, and a byte in memory.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from togi.specs import DType
from togi.tensor import Axis, Constant, Index
from togi.tensor.index import Atom, Lookup, Quotient

BOOL, BYTE, INT = np.dtype(bool), np.dtype(np.uint8), np.dtype(np.int32)
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
_INFIX |= {"shift_left": "<<", "shift_right": ">>"}
_COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "=="}
_FLOAT_FUNCTIONS = {"max_number": "fmax", "min_number": "fmin", "abs": "fabs", "round": "rint"}
_FLOAT_FUNCTIONS |= {name: name for name in ("sqrt", "exp", "log", "tanh")}


@dataclass(frozen=True)
class Value:
    text: str
    """It needs no parentheses round it."""
    dtype: DType
    lanes: int = 1

    def __str__(self) -> str:
        return self.text

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    def like(self, text: str) -> "Value":
        return Value(text, self.dtype, self.lanes)

    def spread(self, lanes: int) -> "Value":
        if self.lanes == lanes:
            return self
        return Value(f"(({type_name(self.dtype, lanes)})({self}))", self.dtype, lanes)

    def lane(self, number: int) -> "Value":
        return self if self.lanes == 1 else Value(f"{self}.s{number:x}", self.dtype)


def type_name(dtype: DType, lanes: int = 1) -> str:
    if dtype.kind == "f":
        scalar = {4: "float", 8: "double"}[dtype.itemsize]
    else:
        scalar = "int" if dtype == BOOL else "u" * (dtype.kind == "u") + _INTEGERS[dtype.itemsize]
    return scalar + str(lanes) * (lanes > 1)


def stored_type(dtype: DType) -> DType:
    return BYTE if dtype == BOOL else dtype


def literal(number: float, dtype: DType) -> Value:
    if dtype.kind == "f":
        special = "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
        text = float(number).hex() + "f" * (dtype.itemsize == 4) if math.isfinite(number) else special
    else:
        whole = -int(number) if dtype == BOOL else int(number)
        text = str(whole) if abs(whole) < 2**31 else f"{whole % 2**64}UL"
    return Value(f"(({type_name(dtype)}){text})", dtype)


def converted(x: Value, dtype: DType) -> Value:
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        return _compared("!=", x, literal(0, x.dtype))
    source = f"{x} & 1" if x.dtype == BOOL else x
    if x.lanes == 1:
        return Value(f"(({type_name(dtype)})({source}))", dtype)
    return Value(f"convert_{type_name(dtype, x.lanes)}({source})", dtype, x.lanes)


def operation(op: str, dtype: DType, *operands: Value) -> Value:
    """A primitive of `tensor.primitives`, with the meaning that it has there."""
    lanes = max(x.lanes for x in operands)
    x, *others = operands = tuple(x.spread(lanes) for x in operands)
    if op == "cast":
        return converted(x, dtype)
    if op == "select":
        return _selected(*operands)
    if x.dtype == BOOL and op not in ("and", "or", "xor"):
        as_bytes = operation(op, BYTE, *(converted(each, BYTE) for each in operands))
        return converted(as_bytes, dtype)
    if op in _COMPARISONS:
        return _compared(_COMPARISONS[op], *operands)
    if op == "reinterpret":
        return converted(_reinterpreted(x, stored_type(dtype)), dtype)
    if op == "truncate":
        return _truncated(x, dtype)
    if op == "quantize":
        zero_point, low, high = others
        return converted(x.like(f"fmin(fmax(rint({x}) + {zero_point}, {low}), {high})"), dtype)
    return (_on_floats if x.dtype.kind == "f" else _on_integers)(op, *operands)


def _on_floats(op: str, x: Value, *others: Value) -> Value:
    if op in _FLOAT_FUNCTIONS:
        return x.like(f"{_FLOAT_FUNCTIONS[op]}({', '.join(map(str, (x, *others)))})")
    if op == "neg":
        return x.like(f"(-{x})")
    (y,) = others
    if op in ("max", "min"):
        return x.like(f"({y} {'>' if op == 'max' else '<'} {x} ? {y} : {x})")
    return x.like(f"({x} {_INFIX[op]} {y})")


def _on_integers(op: str, x: Value, y: Value | None = None) -> Value:
    zero = literal(0, x.dtype).spread(x.lanes)
    if y is None:
        negated = _on_integers("sub", zero, x)
        return {"neg": negated, "abs": _selected(_compared("<", x, zero), negated, x)}[op]
    if op.startswith(("max", "min")):
        return x.like(f"{op[:3]}({x}, {y})")
    if op == "div":
        # Dividing by 0, or the least integer by -1, may trap. Both equal a multiplication.
        awkward = _compared("==", y, zero)
        if x.dtype.kind == "i":
            awkward = operation("or", BOOL, awkward, _compared("==", y, literal(-1, x.dtype)))
        divisor = _selected(awkward, literal(1, x.dtype).spread(x.lanes), y)
        return _selected(awkward, _on_integers("mul", x, y), _infix(op, x, divisor))
    if x.dtype.kind == "i" and op in ("add", "sub", "mul", "shift_left"):
        # C leaves a signed overflow undefined, and the language wraps.
        unsigned = np.dtype(f"u{x.dtype.itemsize}")
        return _reinterpreted(_infix(op, _reinterpreted(x, unsigned), _reinterpreted(y, unsigned)), x.dtype)
    return _infix(op, x, y)


def _infix(op: str, x: Value, y: Value) -> Value:
    promoted = x.lanes == 1 and x.dtype != BOOL and x.dtype.itemsize < INT.itemsize
    return x.like(f"(({x.type})({x} {_INFIX[op]} {y}))" if promoted else f"({x} {_INFIX[op]} {y})")


def _reinterpreted(x: Value, dtype: DType) -> Value:
    return Value(f"as_{type_name(dtype, x.lanes)}({x})", dtype, x.lanes)


def _compared(sign: str, x: Value, y: Value) -> Value:
    if x.lanes == 1:
        return Value(f"(-({x} {sign} {y}))", BOOL)
    mask = Value(f"({x} {sign} {y.spread(x.lanes)})", np.dtype(f"i{x.dtype.itemsize}"), x.lanes)
    return Value(converted(mask, INT).text, BOOL, x.lanes)


def _selected(condition: Value, x: Value, y: Value) -> Value:
    mask = Value(condition.text, INT, condition.lanes)
    if x.lanes > 1 and x.dtype != BOOL:
        mask = converted(mask, np.dtype(f"i{x.dtype.itemsize}"))
    return x.like(f"(({x.type})({mask} ? {x} : {y}))")


def _truncated(x: Value, dtype: DType) -> Value:
    signed = np.dtype(np.int64 if dtype.itemsize == 8 else np.int32)
    least = -1 << 8 * signed.itemsize - 1
    limit, lowest = literal(-least, x.dtype), literal(least, signed).spread(x.lanes)

    def whole(real: Value) -> Value:
        return _selected(_compared("<", real.like(f"fabs({real})"), limit), converted(real, signed), lowest)

    if dtype.kind == "u" and dtype.itemsize == signed.itemsize:
        high = _infix("xor", whole(x.like(f"({x} - {limit})")), lowest)
        return converted(_selected(_compared("<", x, limit), whole(x), high), dtype)
    return converted(whole(x), dtype)


def index_text(index: Index, table_name: Callable[[Constant], str]) -> str:
    """Each axis is an int of the same name."""

    def atom_text(atom: Atom) -> str:
        if isinstance(atom, Axis):
            return atom.name
        if isinstance(atom, Lookup):
            place = f"clamp({index_text(atom.position, table_name)}, 0, {atom.table.size - 1})"
            return f"(int){table_name(atom.table)}[{place}]"
        # Made positive, since C rounds toward zero, and a division without signs is cheaper.
        divisor = int(atom.divisor)
        multiples = max(-(int(atom.dividend.bounds()[0]) // divisor), 0)
        dividend = f"(uint)({index_text(atom.dividend + multiples * divisor, table_name)})"
        if isinstance(atom, Quotient):
            return f"((int)({dividend} / {divisor}u){f' - {multiples}' * bool(multiples)})"
        return f"(int)({dividend} % {divisor}u)"

    parts = [atom_text(atom) + f" * {weight}" * (weight != 1) for atom, weight in index.terms]
    if index.offset or not parts:
        parts.append(str(index.offset))
    return " + ".join(parts).replace("+ -", "- ")
