"""Einsum, as a chain of products of two tensors."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from togi.errors import ModelError
from togi.ops.node import Node, require
from togi.ops.registry import operator
from togi.ops.shapes import broadcast_shape, checked_shape
from togi.tensor import Expr, Extent, Index, Tensor, compute, sum_over

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")

# A letter, or a dimension under the ellipsis, numbered from its end as broadcasting aligns them.
_Label = str | int


class _Factor(NamedTuple):
    tensor: Tensor
    labels: list[_Label]


@operator("Einsum")
def einsum(node: Node) -> Tensor:
    left, arrow, right = node.text("equation").replace(" ", "").partition("->")
    terms, tensors = left.split(","), node.all_inputs()
    require(len(terms) == len(tensors), f"the equation has {len(terms)} terms for {len(tensors)} inputs")
    factors = list(map(_labelled, tensors, terms))
    extents: dict[_Label, Extent] = {}
    for tensor, labels in factors:
        for label, extent in zip(labels, tensor.shape, strict=True):
            (extents[label],) = broadcast_shape((extents.get(label, 1),), (extent,))

    if not arrow:
        right = "..." + "".join(sorted(c for c, n in Counter(left).items() if n == 1 and c.isalpha()))
    wanted = _labels(right, sum(isinstance(label, int) for label in extents))
    require(len(extents.keys() & wanted) == len(wanted), f"its inputs cannot give the result '{right}'")
    while len(factors) > 2:
        pair, rest = factors[:2], factors[2:]
        needed = {*wanted, *(label for factor in rest for label in factor.labels)}
        kept = [label for label in _all_labels(pair) if label in needed]
        factors = [_Factor(_contracted(pair, kept, extents), kept), *rest]
    return _contracted(factors, wanted, extents)


def _labelled(tensor: Tensor, term: str) -> _Factor:
    labels = _labels(term, tensor.rank - len(term.replace(".", "")))
    require(len(labels) == tensor.rank, f"the term '{term}' does not suit rank {tensor.rank}")
    return _Factor(tensor, labels)


def _labels(term: str, hidden: int) -> list[_Label]:
    """An ellipsis stands for `hidden` dimensions."""
    if (match := _TERM.fullmatch(term)) is None:
        raise ModelError(f"'{term}' is not a term of an equation")
    before, ellipsis, after = match.groups()
    return [*before, *(range(-hidden, 0) if ellipsis else ()), *after]


def _all_labels(factors: Sequence[_Factor]) -> list[_Label]:
    return list(dict.fromkeys(label for factor in factors for label in factor.labels))


def _contracted(factors: Sequence[_Factor], kept: list[_Label], extents: Mapping[_Label, Extent]) -> Tensor:
    summed = [label for label in _all_labels(factors) if label not in kept]

    def product(*at: Index) -> Expr:
        place = dict(zip(kept + summed, at, strict=True))
        elements = (
            tensor[
                tuple(0 if n == 1 else place[label] for label, n in zip(labels, tensor.shape, strict=True))
            ]
            for tensor, labels in factors
        )
        return reduce(Expr.__mul__, elements)

    return compute(
        checked_shape(extents[label] for label in kept),
        lambda *at: sum_over([extents[label] for label in summed], lambda *along: product(*at, *along)),
    )
