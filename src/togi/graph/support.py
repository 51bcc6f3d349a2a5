"""Which nodes a model needs, and whether togi has all of their operators."""

from collections import defaultdict

import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.ops import supported_operators

_NAMES_SHOWN = 5


def needed_nodes(graph: ir.Graph) -> list[ir.Node]:
    """The nodes on which some output depends, in the graph's own order, which is topological."""
    wanted: set[ir.Value | None] = set(graph.outputs)
    needed = []
    for node in reversed(graph):
        if not wanted.isdisjoint(node.outputs):
            needed.append(node)
            # A branch or a loop's body reads outer values without listing them as inputs.
            for reader in (node, *_nested_nodes(node)):
                wanted.update(reader.inputs)
    return needed[::-1]


def operator_name(node: ir.Node) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def check_supported(model: ir.Model) -> None:
    """Raises one `UnsupportedError` for all missing operators, so that nobody meets them one by one."""
    missing: defaultdict[str, list[str]] = defaultdict(list)
    for outer in needed_nodes(model.graph):
        for node in (outer, *_nested_nodes(outer)):
            if operator_name(node) not in supported_operators():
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


def _nested_nodes(node: ir.Node) -> list[ir.Node]:
    branches = [
        attribute for attribute in node.attributes.values() if attribute.type == ir.AttributeType.GRAPH
    ]
    return [inner for branch in branches for inner in branch.as_graph().all_nodes()]


def _list_nodes(names: list[str]) -> str:
    listed = f"{'node' if len(names) == 1 else 'nodes'} {', '.join(names[:_NAMES_SHOWN])}"
    return f"{listed} and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else listed
