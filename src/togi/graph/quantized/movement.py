"""The operators that only pick, repeat or reorder elements, and so commute with quantisation."""

from collections.abc import Sequence

import onnx_ir as ir

from togi.graph.nodes import operator_name, setting
from togi.graph.quantized.editor import Editor, Input

_MOVERS = frozenset(
    {
        "DepthToSpace",
        "Expand",
        "Flatten",
        "Gather",
        "GatherND",
        "Identity",
        "Reshape",
        "Slice",
        "SpaceToDepth",
        "Split",
        "Squeeze",
        "Tile",
        "Transpose",
        "Unsqueeze",
    }
)
# Quantisation keeps the order of numbers, so it commutes with these too.
_PICKERS = frozenset({"GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMin"})


def moved_inputs(node: ir.Node) -> Sequence[ir.Value | None]:
    """The inputs whose elements make up the node's outputs. Empty for any node that computes."""
    name = operator_name(node)
    if name == "Concat":
        return node.inputs
    if name in _PICKERS:
        moves = sum(bool(value.name) for value in node.outputs) == 1
    elif name in ("Resize", "Upsample"):
        moves = setting(node, "mode", "nearest") == "nearest" and not is_crop(node)
    elif name == "Pad":
        moves = setting(node, "mode", "constant") != "constant"
    else:
        moves = name in _MOVERS
    return node.inputs[:1] if moves else ()


def is_crop(resize: ir.Node) -> bool:
    """Such a Resize fills what lies outside its input with a real number."""
    return bool(setting(resize, "coordinate_transformation_mode", "") == "tf_crop_and_resize")


def move_codes(editor: Editor, node: ir.Node, codes: Sequence[Input]) -> Sequence[ir.Value]:
    """Adds a twin of `node` that moves `codes` in place of its own data."""
    name = operator_name(node)
    twin = f"togi.{name}" if name in _PICKERS or name == "Pad" else name  # ONNX limits their types.
    return editor.add(twin, [*codes, *node.inputs[len(codes) :]], node.attributes, like=node).outputs
