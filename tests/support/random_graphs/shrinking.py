"""Makes a failing case smaller, one simplification at a time, for as long as it still fails."""

from dataclasses import replace

import numpy as np

_PLAINEST = {
    "quantization": None,
    "rounding": "fast",
    "core": {},
    "ram_limit": None,
    "random_answers": False,
    "random_schedules": False,
}


def shrink(case, fails):
    while (smaller := next(filter(fails, _simplifications(case)), None)) is not None:
        case = smaller
    return case


def _simplifications(case):
    yield from (replace(case, network=network.pruned()) for network in _smaller_networks(case.network))
    yield from (replace(case, **{name: to}) for name, to in _PLAINEST.items() if getattr(case, name) != to)


def _smaller_networks(network):
    in_float = [node for node in network.nodes if network.values[node.output[0]].dtype == np.float32]
    for node in in_float:
        if (outputs := (node.output[0],)) != network.outputs:
            yield replace(network, outputs=outputs)
    for name in network.outputs if len(network.outputs) > 1 else ():
        yield replace(network, outputs=tuple(other for other in network.outputs if other != name))
    # The results of a node that is left out become inputs.
    for node in reversed(in_float):
        if set(node.output).isdisjoint(network.outputs):
            yield replace(network, nodes=tuple(other for other in network.nodes if other is not node))
    for call in range(len(network.calls)) if len(network.calls) > 1 else ():
        values = {name: replace(x, arrays=(x.arrays[call],)) for name, x in network.values.items()}
        yield replace(network, values=values)
