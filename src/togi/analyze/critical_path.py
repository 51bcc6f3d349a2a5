"""Cuts a run into the spans that follow one another, and finds the longest path through them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from togi.analyze.profile import OPAQUE_KINDS, Edge, Kernel
from togi.analyze.simulation import Job, longest_path

Spans = Counter[range]
"""How often each ran, in the order of their first runs. Kernels overlap only within a span."""


def find_spans(order: Sequence[int], kernels: Sequence[Kernel]) -> Spans:
    """`order` is that of the calls on one thread, which is the kernels' own but at a loop or a branch."""
    calls, parts = np.array([k.calls for k in kernels]), np.array([k.group for k in kernels])
    on_host, ran = np.array([k.kind in OPAQUE_KINDS for k in kernels], bool), np.array(order, int)
    before, after = ran[:-1], ran[1:]
    cut = (after != before + 1) | (calls[before] != calls[after]) | (parts[before] != parts[after])
    cuts = np.flatnonzero(cut | on_host[before] | on_host[after])
    firsts, lasts = np.concatenate([ran[:1], after[cuts]]), np.concatenate([before[cuts], ran[-1:]])
    return Counter(map(range, firsts.tolist(), (lasts + 1).tolist()))


def sources_of(edges: Iterable[Edge]) -> dict[int, list[int]]:
    sources = defaultdict(list)
    for edge in edges:
        sources[edge.target].append(edge.source)
    return sources


def waits_within(span: range, sources: Iterable[int]) -> tuple[int, ...]:
    return tuple(source - span.start for source in sources if source in span)


def critical_path(
    kernels: Sequence[Kernel], weights: Sequence[float], edges: Iterable[Edge], spans: Spans
) -> tuple[list[int], float]:
    """The heaviest path, with its seconds. Waits for arena space are the plan's and not the model's."""
    sources = sources_of(edge for edge in edges if edge.kind != "memory")
    path: set[int] = set()
    seconds = 0.0
    for span, count in spans.items():
        jobs = [Job(weights[n] / kernels[n].calls, waits_within(span, sources[n])) for n in span]
        longest = [span[position] for position in longest_path(jobs)]
        path.update(longest)
        seconds += count * sum(kernels[n].seconds / kernels[n].calls for n in longest)
    return sorted(path), seconds
