"""context.json and the operator report, in the layouts of Ryzen AI, and each subgraph's operators."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from togi.delegates.partition import CPU, Placement, Subgraph
from togi.delegates.policy import Policy
from togi.delegates.reports.files import subgraph_report, write_report

_PRODUCER = {"producer": "togi", "format": 1}


def report_placement(placements: Sequence[Placement], subgraphs: Sequence[Subgraph], policy: Policy) -> None:
    if (folder := policy.report_folder) is None:
        return
    working = [subgraph for subgraph in subgraphs if not subgraph.failure]
    counts = Counter(subgraph.delegate.name for subgraph in working)
    context = {
        "metaDef": [_definition(subgraph, placements) for subgraph in working],
        "deviceSubgraphCount": counts,
        "config": policy.configuration,
    }
    report = {
        "deviceStat": _device_totals(placements),
        "subgraphStat": [{"device": device, "count": count} for device, count in counts.items()],
        "nodeStat": list(map(_node_entry, placements)),
    }
    write_report(_own_file(folder / "context.json"), _PRODUCER | context)
    write_report(_own_file(folder / "vitisai_ep_report.json"), _PRODUCER | report)
    for subgraph in subgraphs if policy.dump_operators else ():
        write_report(subgraph_report(folder, subgraph.number, "ops"), _operators(subgraph))


def _own_file(path: Path) -> Path:
    """The folder may be a cache of Ryzen AI's, which its context.json holds together."""
    with suppress(OSError):
        content = path.read_bytes()
        with suppress(ValueError, TypeError, KeyError):
            if json.loads(content)["producer"] == _PRODUCER["producer"]:
                return path
        return path.with_stem(f"{path.stem}.togi")
    return path


def _definition(subgraph: Subgraph, placements: Sequence[Placement]) -> dict[str, object]:
    return {
        "id": f"subgraph_{subgraph.number}",
        "device": subgraph.delegate.name,
        "inputs": subgraph.inputs,
        "outputs": subgraph.outputs,
        "nodes": [each.output for each in placements if each.subgraph == subgraph.number],
        "constantInitializers": [tensor.name for tensor in subgraph.model.graph.initializer],
    }


def _device_totals(placements: Sequence[Placement]) -> list[dict[str, object]]:
    groups = {"all": list(placements)}
    for each in placements:
        groups.setdefault(_device(each), []).append(each)
    return [
        {
            "name": name,
            "nodeNum": len(group),
            "supportedOpType": sorted({"::".join(_domain_and_type(each)) for each in group}),
        }
        for name, group in groups.items()
    ]


def _node_entry(placement: Placement) -> dict[str, object]:
    domain, operator = _domain_and_type(placement)
    entry = {
        "name": placement.node,
        "output": [placement.output],
        "opDomain": domain,
        "opType": operator,
        "device": _device(placement),
    }
    return entry | (
        {"reason": placement.reason} if placement.device == CPU else {"subgraph": placement.subgraph}
    )


def _operators(subgraph: Subgraph) -> dict[str, object]:
    nodes = [
        {
            "name": n.name,
            "opDomain": n.domain,
            "opType": n.op_type,
            "input": [*n.input],
            "output": [*n.output],
        }
        for n in subgraph.model.graph.node
    ]
    return {"delegate": subgraph.delegate.name, "nodes": nodes}


def _device(placement: Placement) -> str:
    return "CPU" if placement.device == CPU else placement.device


def _domain_and_type(placement: Placement) -> tuple[str, str]:
    domain, _, operator = placement.operator.rpartition(".")
    return domain, operator
