"""The rules for a flow's nodes."""

from collections.abc import Iterator

from togi.analyze.findings.evidence import Evidence, apply_rules, costliest, idle_cost, listed
from togi.analyze.profile import Finding
from togi.analyze.units import counted, duration


def find_in_flow(evidence: Evidence) -> tuple[Finding, ...]:
    return apply_rules((_limited_nodes, _functions, _scheduling), evidence)


def _limited_nodes(evidence: Evidence, numbers: list[int]) -> Iterator[Finding]:
    for number in numbers:
        if (node := evidence.kernels[number]).most_threads < evidence.threads:
            yield Finding(
                "serial",
                f"{node.name} takes {counted(node.most_threads, 'call')} at a time, and threads wait for it",
                f"While it runs, {node.concurrency:.1f} of {evidence.threads} threads are busy.",
                "Raise its `concurrency`, or move the work that needs no order into a node before it.",
                idle_cost(evidence, [number]),
                (node.name,),
            )


def _functions(evidence: Evidence, numbers: list[int]) -> Iterator[Finding]:
    if functions := [n for n in numbers if evidence.kernels[n].kind == "host"]:
        names, seconds = costliest(evidence, functions), sum(evidence.costs[n] for n in functions)
        yield Finding(
            "outside",
            f"{counted(len(functions), 'node runs', 'nodes run')} in Python, outside generated code",
            f"The time goes to {listed(names)}.",
            "Move scaling, resizing and decoding of outputs into the models. Keep the rest in a few large "
            "NumPy calls, during which other threads can run.",
            seconds,
            names,
        )


def _scheduling(evidence: Evidence, numbers: list[int]) -> Iterator[Finding]:
    if evidence.is_notable(seconds := evidence.outside_seconds):
        calls = sum(kernel.calls for kernel in evidence.kernels)
        yield Finding(
            "small-tasks",
            f"{counted(calls, 'call')} too small to be worth handing out",
            f"Scheduling takes {duration(seconds / calls)} for each, which is much for such quick nodes.",
            "Join small functions into one node, or put a batch in each frame.",
            seconds,
        )
