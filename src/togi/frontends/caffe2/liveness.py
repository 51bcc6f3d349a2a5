"""Which operators a net's outputs need. Training leftovers, such as a loss, are never converted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from togi.frontends.caffe2.records import Net, Operator

# What follows their first output is there for the gradient.
_BOOKKEEPERS = frozenset({"Concat", "Dropout", "LRN", "LayerNorm", "RMSNorm", "Reshape", "SpatialBN"})


def outputs_of(net: Net) -> list[str]:
    """Those that it lists. Old nets list none, and theirs are the results that nothing reads."""
    if net.outputs:
        return list(dict.fromkeys(net.outputs))
    unread: dict[str, None] = {}
    for operator in net.operators:
        for name in reads(operator):
            unread.pop(name, None)
        is_bookkeeper = operator.kind.removeprefix("Int8") in _BOOKKEEPERS
        unread |= dict.fromkeys(operator.outputs[:1] if is_bookkeeper else operator.outputs)
    return list(unread)


def pruned(net: Net, wanted: Iterable[str]) -> tuple[Net, set[str]]:
    """The part of the net that the `wanted` blobs need, and the blobs that it takes from outside."""
    live, kept = set(wanted), []
    for operator in reversed(net.operators):
        if _branches(operator):
            operator, captured = _with_pruned_branches(operator, live)
        else:
            captured = set()
            operator = replace(operator, outputs=[name if name in live else "" for name in operator.outputs])
        if any(operator.outputs):
            kept.append(operator)
            live.difference_update(operator.outputs)
            live.update(operator.inputs, captured)
    return replace(net, operators=kept[::-1]), live


def reads(operator: Operator) -> list[str]:
    return [name for each in _with_nested([operator]) for name in each.inputs]


def _with_pruned_branches(operator: Operator, live: set[str]) -> tuple[Operator, set[str]]:
    """A branch writes straight to the blobs around it, whether or not its operator lists them."""
    outputs = sorted(live.intersection(name for each in _with_nested([operator]) for name in each.outputs))
    results = {name: pruned(branch, outputs) for name, branch in _branches(operator).items()}
    arguments = {**operator.arguments, **{name: branch for name, (branch, _) in results.items()}}
    captured = {name for _, taken in results.values() for name in taken}
    if len(results) == 1:  # Where it does not run, the blobs keep their values.
        captured.update(outputs)
    return replace(operator, outputs=outputs, arguments=arguments), captured


def _with_nested(operators: Sequence[Operator]) -> Iterator[Operator]:
    for operator in operators:
        yield operator
        for branch in _branches(operator).values():
            yield from _with_nested(branch.operators)


def _branches(operator: Operator) -> dict[str, Net]:
    return {name: value for name, value in operator.arguments.items() if isinstance(value, Net)}
