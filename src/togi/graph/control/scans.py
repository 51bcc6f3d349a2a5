"""Scan. In opset 8 it has a batch dimension in front, and a length for each sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from togi.graph.control.iteration import Iteration, Progress, iterate
from togi.graph.control.site import Site
from togi.ops import Typed
from togi.ops.node import require
from togi.ops.shapes import dimension_of, same_shape
from togi.tensor import Expr, Extent, Index, constant, padded, position
from togi.tensor.extent import agree


@dataclass(frozen=True)
class _Sweep:
    """How the steps run through a tensor."""

    dimension: int
    backward: bool = False

    def entry(self, site: Site, value: Typed, step: Extent, steps: Extent) -> Typed:
        x, split = value.tensor, self.dimension
        place = steps - 1 - step if self.backward else step
        # The guard remains only where no step runs, and the entry just lends the body its shape.
        entry = site.compute(
            x.shape[:split] + x.shape[split + 1 :],
            lambda *at: padded(x, (*at[:split], place, *at[split:]), 0),
        )
        return replace(value, tensor=entry)

    def arranged(self, site: Site, stack: Typed) -> Typed:
        x, split = stack.tensor, self.dimension
        if self == _Sweep(0):
            return stack
        steps, *entry = x.shape

        def element(*at: Index) -> Expr:
            return x[(steps - 1 - at[split] if self.backward else at[split], *at[:split], *at[split + 1 :])]

        return replace(stack, tensor=site.compute((*entry[:split], steps, *entry[split:]), element))


def scan(site: Site) -> Mapping[int, Typed]:
    node = site.node
    operands = [node.operand(n) for n in range(node.opset < 9, len(node.operands))]
    scanned = node.integer("num_scan_inputs")
    require(0 < scanned <= len(operands), f"it cannot scan {scanned} of its {len(operands)} inputs")
    states = len(operands) - scanned
    require(node.output_count >= states, f"it must give its {states} states")
    yielded = [n for n in site.wanted if n >= states]
    run = _batched if node.opset < 9 else _along_axes
    return dict(
        zip([*range(states), *yielded], run(site, operands[:states], operands[states:], yielded), strict=True)
    )


def _along_axes(
    site: Site, states: Sequence[Typed], inputs: Sequence[Typed], yielded: Sequence[int]
) -> list[Typed]:
    axes, backward = (_settings(site, f"scan_input_{name}", len(inputs)) for name in ("axes", "directions"))
    sweeps = [
        _Sweep(dimension_of(axis, x.tensor.rank), bool(way))
        for x, axis, way in zip(inputs, axes, backward, strict=True)
    ]
    steps = _common(
        [x.tensor.shape[sweep.dimension] for x, sweep in zip(inputs, sweeps, strict=True)], "length"
    )
    last, stacks = _swept(site, states, inputs, sweeps, steps, yielded)
    total = site.node.output_count - len(states)
    axes, backward = (_settings(site, f"scan_output_{name}", total) for name in ("axes", "directions"))
    outputs = list(last)
    for n, stack in zip((n - len(states) for n in yielded), stacks, strict=True):
        outputs.append(
            _Sweep(dimension_of(axes[n], stack.tensor.rank), bool(backward[n])).arranged(site, stack)
        )
    return outputs


def _batched(
    site: Site, states: Sequence[Typed], inputs: Sequence[Typed], yielded: Sequence[int]
) -> list[Typed]:
    """A loop over the samples, which yields the results of a scan of each."""
    require(
        all(x.tensor.rank > 0 for x in states) and all(x.tensor.rank > 1 for x in inputs),
        "its inputs must have a batch dimension, and those that are scanned a sequence after it",
    )
    batch = _common([x.tensor.shape[0] for x in (*states, *inputs)], "batch size")
    longest = _common([x.tensor.shape[1] for x in inputs], "length")
    sweeps = [_Sweep(0, bool(way)) for way in _settings(site, "directions", len(inputs))]
    if (lengths := site.node.optional(0)) is not None:
        fits = lengths.dtype == np.int64 and same_shape(lengths.shape, (batch,))
        require(fits, f"sequence_lens must be int64[{batch}]")
        holds = site.compute((batch,), lambda b: (lengths[b] >= 0) & (lengths[b] <= position(longest)))
        site.check(holds, "a sequence length is negative, or longer than the inputs")

    def advance(at: Site, sample: Extent, _: Sequence[Typed]) -> Progress:
        own = [_Sweep(0).entry(at, x, sample, batch) for x in (*states, *inputs)]
        steps = longest if lengths is None else at.count(padded(lengths, [sample], 0), longest)
        last, stacks = _swept(at, own[: len(states)], own[len(states) :], sweeps, steps, yielded)
        filled = [replace(x, tensor=at.padded(x.tensor, (longest, *x.tensor.shape[1:]))) for x in stacks]
        return Progress(constant(True), (), [*last, *filled])

    return list(iterate(site, Iteration(advance, Progress(constant(True), ()), batch, has_yields=True))[1])


def _swept(
    site: Site,
    states: Sequence[Typed],
    inputs: Sequence[Typed],
    sweeps: Sequence[_Sweep],
    steps: Extent,
    yielded: Sequence[int],
) -> tuple[Sequence[Typed], Sequence[Typed]]:
    body = site.graph("body", len(states) + len(inputs), site.node.output_count)

    def advance(at: Site, step: Extent, carried: Sequence[Typed]) -> Progress:
        entries = [sweep.entry(at, x, step, steps) for x, sweep in zip(inputs, sweeps, strict=True)]
        outputs = at.call(body, [*carried, *entries], [*range(len(states)), *yielded])
        return Progress(constant(True), outputs[: len(states)], outputs[len(states) :])

    return iterate(site, Iteration(advance, Progress(constant(True), states), steps, bool(yielded)))


def _settings(site: Site, name: str, count: int) -> Sequence[int]:
    values = site.node.integers(name, [0] * count)
    require(len(values) == count, f"attribute '{name}' must have {count} entries, not {len(values)}")
    return values


def _common(extents: Sequence[Extent], description: str) -> Extent:
    require(
        all(agree(extent, extents[0]) for extent in extents), f"its inputs differ in {description}: {extents}"
    )
    return extents[0]
