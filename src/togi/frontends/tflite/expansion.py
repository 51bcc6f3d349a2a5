"""Which subgraphs a subgraph brings in, and how often, before any of them is converted."""

import tflite

from togi.frontends.expansion import Part
from togi.frontends.source import DamageError
from togi.frontends.tflite.operators.control import case_branches
from togi.frontends.tflite.records import File, Operator
from togi.frontends.tflite.tables import DECODING_ERRORS
from togi.limits import check_nesting


def parts_of(file: File) -> list[Part]:
    """One for each subgraph. An index that is out of range is left for its converter to report."""
    parts = [Part(len(subgraph.operators) + len(subgraph.tensors) // 4) for subgraph in file.subgraphs]
    for part, subgraph in zip(parts, file.subgraphs, strict=True):
        for operator in subgraph.operators:
            part.bytes += sum(tensor.data.nbytes for tensor in operator.inputs if tensor.data is not None)
            try:
                called = [parts[index] for index in _callees(operator) if 0 <= index < len(parts)]
            except DECODING_ERRORS as error:
                raise DamageError(f"{operator.kind} '{operator.name}' is malformed ({error})") from error
            part.inner += _chained(called) if operator.kind == "STABLEHLO_CASE" else called
    return parts


def _callees(operator: Operator) -> list[int]:
    """Once for each time that its converter converts them."""
    match operator.kind:
        case "IF":
            options = operator.options(tflite.IfOptions)
            return [options.ThenSubgraphIndex(), options.ElseSubgraphIndex()]
        case "WHILE":
            options = operator.options(tflite.WhileOptions)
            return [options.BodySubgraphIndex(), *[options.CondSubgraphIndex()] * 2]
        case "CALL_ONCE":
            return [operator.options(tflite.CallOnceOptions).InitSubgraphIndex()] * 2
        case "STABLEHLO_COMPOSITE":
            return [operator.options(tflite.StableHLOCompositeOptions).DecompositionSubgraphIndex()]
        case "STABLEHLO_CASE":
            return case_branches(operator)
    return []


def _chained(branches: list[Part]) -> list[Part]:
    """Each branch of a case lies in the else of the one before."""
    check_nesting(len(branches) - 1)
    return [branches[0], Part(1, 0, _chained(branches[1:]))] if len(branches) > 2 else branches
