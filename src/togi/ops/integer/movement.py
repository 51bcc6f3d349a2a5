"""Operators that pick elements, and that ONNX admits on 8 and 16 bits only in some opsets, or in none."""

from collections.abc import Sequence
from dataclasses import replace

from togi.ops.node import Node, Typed
from togi.ops.padding import pad
from togi.ops.pooling import global_max_pool, max_pool
from togi.ops.reductions import reduce_by_recipe
from togi.ops.registry import Declaration, operator
from togi.tensor import Tensor

_NAMESAKES: dict[str, Declaration] = {
    "togi.GlobalMaxPool": global_max_pool,
    "togi.MaxPool": max_pool,
    "togi.Pad": pad,
    "togi.ReduceMax": reduce_by_recipe,
    "togi.ReduceMin": reduce_by_recipe,
}


@operator(*_NAMESAKES)
def pick(node: Node) -> Tensor | Typed | Sequence[Tensor | Typed]:
    return _NAMESAKES[node.operator](replace(node, operator=node.operator.removeprefix("togi.")))
