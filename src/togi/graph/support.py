"""Whether togi has all of the operators that a model needs."""

from collections import defaultdict

import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.graph.definitions import has_definition
from togi.graph.nodes import needed_nodes, nested_nodes, operator_name
from togi.graph.quantized import EXPANDED_OPERATORS
from togi.ops import supported_operators

_NAMES_SHOWN = 5


def check_supported(model: ir.Model) -> None:
    """Raises one `UnsupportedError` for all missing operators, so that nobody meets them one by one."""
    missing: defaultdict[str, list[str]] = defaultdict(list)
    supported = EXPANDED_OPERATORS.union(supported_operators(), {"If"})
    for outer in needed_nodes(model.graph):
        for node in (outer, *nested_nodes(outer)):
            if operator_name(node) not in supported and not has_definition(node):
                missing[operator_name(node)].append(f"'{node.name}'")
    if missing:
        count = "an operator" if len(missing) == 1 else f"{len(missing)} operators"
        lines = [f"  {operator}: {_list_nodes(names)}" for operator, names in sorted(missing.items())]
        advice = (
            "Export the model without them, or cut it short of these nodes with `onnx.utils.extract_model`."
        )
        raise UnsupportedError(
            "\n".join([f"The model uses {count} that togi does not support:", *lines, advice])
        )


def _list_nodes(names: list[str]) -> str:
    listed = f"{'node' if len(names) == 1 else 'nodes'} {', '.join(names[:_NAMES_SHOWN])}"
    return f"{listed} and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else listed
