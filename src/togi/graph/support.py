"""Whether togi has all of the operators that a model needs, and whether generated code can hold it all."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import onnx_ir as ir

from togi.errors import NeedsHostError, UnsupportedError
from togi.graph.custom import custom_operator, is_built_in, warn_of_ignored
from togi.graph.nodes import needed_nodes, nested_nodes, operator_name
from togi.graph.outside import node_reason, value_reason

_NAMES_SHOWN = 5


def check_supported(model: ir.Model) -> None:
    """Raises `NeedsHostError` for a model that must be partitioned, or else as `check_operators` does."""
    graph, nodes = model.graph, needed_nodes(model.graph)
    outside = [(f"{operator_name(node)} node '{node.name}'", node_reason(node)) for node in nodes]
    for role, values in (("Input", graph.inputs), ("Output", graph.outputs)):
        outside += [(f"{role} '{value.name}'", value_reason(value)) for value in values]
    for culprit, reason in outside:
        if reason:
            raise NeedsHostError(
                f"{culprit} is outside generated code, since {reason}. This needs a model that is generated "
                "code throughout. `togi.compile` and `togi run` take it as it is, and `togi inspect` lists "
                "all that is outside."
            )
    check_operators([each for node in nodes for each in (node, *nested_nodes(node))])


def check_operators(native: Sequence[ir.Node], lacking_on_host: Iterable[ir.Node] = ()) -> None:
    """Raises one `UnsupportedError` for all missing operators, so that nobody meets them one by one."""
    missing: defaultdict[str, list[str]] = defaultdict(list)
    warn_of_ignored(native)
    unknown = [node for node in native if not (is_built_in(node) or custom_operator(node))]
    for node in unknown:
        missing[operator_name(node)].append(f"'{node.name}'")
    for node in lacking_on_host:
        missing[f"{operator_name(node)} on strings, sequences or maps"].append(f"'{node.name}'")
    if missing:
        count = "an operator" if len(missing) == 1 else f"{len(missing)} operators"
        lines = [f"  {operator}: {_list_nodes(names)}" for operator, names in sorted(missing.items())]
        advice = (
            "Export the model without them, or cut it short of these nodes with `onnx.utils.extract_model`."
        )
        if unknown:
            advice += (
                f"\nOr register your own, with @togi.custom.operator({unknown[0].op_type!r}), c_operator or "
                "python_operator. The command line finds it with `togi --operators FILE.py`."
            )
        raise UnsupportedError(
            "\n".join([f"The model uses {count} that togi does not support:", *lines, advice])
        )


def _list_nodes(names: list[str]) -> str:
    listed = f"{'node' if len(names) == 1 else 'nodes'} {', '.join(names[:_NAMES_SHOWN])}"
    return f"{listed} and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else listed
