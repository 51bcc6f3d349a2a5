"""The operators that read or write the characters of strings."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import DTypeLike

from togi.errors import UnsupportedError
from togi.graph import interface_type
from togi.hosted.operators.registry import Function, host_operator
from togi.ops.node import require
from togi.specs import Array, DType

_CASE_CHANGES: dict[str, Callable[[str], str]] = {"NONE": str, "LOWER": str.lower, "UPPER": str.upper}


@host_operator("Equal")
def equal(node: ir.Node) -> Function:
    return lambda a, b: np.asarray(a == b)


@host_operator("StringConcat")
def concatenate(node: ir.Node) -> Function:
    return lambda a, b: np.asarray(a + b, object)


@host_operator("StringSplit")
def split(node: ir.Node) -> Function:
    delimiter, most = node.attributes.get_string("delimiter") or None, node.attributes.get_int("maxsplit", -1)

    def substrings(x: Array) -> tuple[Array, Array]:
        rows: list[list[str]] = [string.split(delimiter, most) if string else [] for string in x.flat]
        counts = np.array([len(row) for row in rows], np.int64)
        width = int(counts.max(initial=0))
        padded = np.array([row + [""] * (width - len(row)) for row in rows], object)
        return padded.reshape(*x.shape, width), counts.reshape(x.shape)

    return substrings


@host_operator("StringNormalizer")
def normalize(node: ir.Node) -> Function:
    action = node.attributes.get_string("case_change_action", "NONE")
    require(action in _CASE_CHANGES, f"attribute 'case_change_action' cannot be '{action}'")
    compared = _CASE_CHANGES["NONE" if node.attributes.get_int("is_case_sensitive", 0) else "LOWER"]
    stopwords = set(map(compared, node.attributes.get_strings("stopwords", ())))

    def normalized(x: Array) -> Array:
        if x.ndim == 0 or x.shape[:-1] not in ((), (1,)):
            raise ValueError(f"it takes one row of words, not {list(x.shape)}")
        kept = [_CASE_CHANGES[action](word) for word in x.flat if compared(word) not in stopwords]
        return np.array(kept or [""], object).reshape(*x.shape[:-1], -1)

    return normalized


@host_operator("RegexFullMatch")
def full_match(node: ir.Node) -> Function:
    pattern = node.attributes.get_string("pattern", "")
    # Python would read RE2's [[:alpha:]] without an error, as something else.
    if re.search(r"\[:\^?[a-z]+:\]", pattern):
        raise UnsupportedError("its pattern has a POSIX class; spell out the characters")
    try:
        # In RE2, \d, \s, \w and \b know ASCII alone.
        expression = re.compile(pattern, re.ASCII)
    except re.error as error:
        raise UnsupportedError(f"Python cannot read its pattern: {error}") from None
    return lambda x: mapped(lambda string: expression.fullmatch(string) is not None, x, bool)


@host_operator("Cast", "CastLike")
def cast(node: ir.Node) -> Function:
    source, target = (value.dtype if value else None for value in (node.inputs[0], node.outputs[0]))
    if source is None or target is None:
        raise UnsupportedError("ONNX cannot infer the types that it casts between")
    given, wanted = source.numpy(), target.numpy()
    if given == wanted:
        return lambda x, like=None: x
    if target == ir.DataType.STRING:
        spell = _spelled_float if source.is_floating_point() else lambda number: str(int(number))
        return lambda x, like=None: mapped(spell, x.view(given), object)
    if target.is_floating_point():
        return lambda x, like=None: _as_exchanged(mapped(float, x, np.float64), wanted)
    widest = np.uint64 if target == ir.DataType.UINT64 else np.int64
    return lambda x, like=None: _as_exchanged(mapped(_parsed_integer, x, widest), wanted)


def mapped(function: Callable[[Any], object], x: Array, dtype: DTypeLike) -> Array:
    return np.array([function(item) for item in x.ravel().tolist()], dtype).reshape(x.shape)


def _spelled_float(number: float) -> str:
    """With ONNX's names for what is not finite, and ONNX Runtime's eight digits."""
    if math.isfinite(number):
        return f"{number:.8g}"
    return "NaN" if math.isnan(number) else "INF" if number > 0 else "-INF"


def _parsed_integer(string: str) -> int:
    try:
        return int(string)  # A float would round a long one.
    except ValueError:
        return int(float(string))


def _as_exchanged(numbers: Array, dtype: DType) -> Array:
    with np.errstate(over="ignore"):
        return numbers.astype(dtype).view(interface_type(dtype))
