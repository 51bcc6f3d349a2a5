"""Removes division from indices by splitting axes.

`x[c // 4, c % 4]` for `c < 32` is `x[a, b]` for `a < 8, b < 4`. This one step turns reshapes, grouped
convolutions, channel shuffles and whole-number upscaling into plain strides.
"""

from collections.abc import Iterable, Sequence

from togi.tensor.extent import Extent, exact_quotient, surely_at_most, typical
from togi.tensor.index import Axis, Index, Lookup, argument_of


def find_splits(indices: Iterable[Index]) -> dict[Axis, Index]:
    """For each axis that is worth splitting, its value in terms of new axes."""
    pending = [index for index in indices if not index.is_affine]
    splits: dict[Axis, Index] = {}
    while found := next(filter(None, map(_useful_split, pending)), None):
        axis, length = found
        outer, inner = Axis(axis.extent // length, axis.name), Axis(length, axis.name)
        step = {axis: outer.index * length + inner.index}
        splits = {**step, **{old: value.substitute(step) for old, value in splits.items()}}
        pending = [index.substitute(step) for index in pending]
    return splits


def divisions_vanish(indices: Sequence[Index]) -> bool:
    splits = find_splits(indices)
    return all(index.substitute(splits).is_affine for index in indices)


def split_axes(axes: Iterable[Axis], splits: dict[Axis, Index]) -> tuple[Axis, ...]:
    """The axes that take the place of `axes`, outer ones first, without those of extent 1."""
    result = []
    for axis in axes:
        terms = sorted(axis.index.substitute(splits).terms, key=lambda term: -typical(term[1]))
        result += [atom for atom, _ in terms if isinstance(atom, Axis)]
    return tuple(result)


def _useful_split(index: Index) -> tuple[Axis, Extent] | None:
    for atom, _ in index.terms:
        if isinstance(atom, Axis | Lookup):
            continue
        for axis, weight in argument_of(atom).terms:
            if not isinstance(axis, Axis):
                continue
            length = exact_quotient(atom.divisor, weight if surely_at_most(0, weight) else -weight)
            if length and length not in (1, axis.extent) and exact_quotient(axis.extent, length):
                return axis, length
        if nested := _useful_split(argument_of(atom)):
            return nested
    return None
