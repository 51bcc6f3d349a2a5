"""One nest by itself: the code, weights and memory with which any machine can check and time a schedule."""

from functools import cached_property

import numpy as np

from togi.codegen.families import family_of
from togi.codegen.loops import POINTER, WORD, Builder, Function, word
from togi.codegen.lower import Packing, lower_nest
from togi.codegen.lower.extents import in_order
from togi.codegen.stack import prepare_stack, stack_functions
from togi.host import allocate_pages
from togi.plan import Buffer
from togi.plan.buffers import aligned
from togi.schedule import Schedule
from togi.specs import Array
from togi.tensor import Apply
from togi.tensor.extent import evaluated
from togi.tensor.traversal import walk
from togi.tune.tasks import Task, example

ENTRY = "togi_trial"
"""`togi_trial(arena, weights, passes, stride)` runs the nest. Each pass's weights lie `stride` bytes on."""

# Between buffers, where a stray store shows.
_GAP_BYTES = 192
# Another order of a sum moves a float result by about a hundredth of this.
_TOLERANCE = 1e-4


class Rig:
    def __init__(self, task: Task) -> None:
        self.task = task
        self._places: dict[Buffer, slice] = {}
        end = _GAP_BYTES
        for buffer in task.nest.buffers:
            self._places[buffer] = slice(end, end + example(buffer.bytes))
            end = aligned(self._places[buffer].stop) + _GAP_BYTES
        self.arena_bytes = end

    def functions(self, schedule: Schedule, entry: str = ENTRY) -> list[Function]:
        task, nest = self.task, self.task.nest
        kernel = lower_nest(f"{entry}_nest", nest, schedule, Packing(nest, schedule), task.target)
        builder = Builder([POINTER, POINTER, WORD, WORD])
        arena, weights, passes, stride = builder.parameters
        buffers = [builder.offset(arena, place.start) for place in self._places.values()]
        symbols = [word(task.symbols[symbol]) for symbol in in_order(nest.symbols)]
        extents = (
            evaluated(axis.extent, task.symbols) for axis in nest.axes if axis.name == schedule.parallel
        )
        extent = next(extents, 1)
        prepare_stack(builder, task.target)
        with family_of(task.target).inference_float_mode(builder, task.target), builder.loop(0, passes) as n:
            own = builder.offset(weights, builder.words("mul", n, stride))
            step = 1 if nest.row else max(extent, 1)  # A chain calls for one row at a time.
            with builder.loop(0, extent, step) as begin:
                end = builder.words("add", begin, step)
                builder.do("call", *buffers, own, begin, end, *symbols, detail=kernel.name)
        return [kernel, builder.finish(entry, exported=True), *stack_functions(task.target)]

    def weights(self, schedule: Schedule) -> Array:
        packing = Packing(self.task.nest, schedule)
        packing.fill(block := allocate_pages(packing.bytes))
        return block

    @cached_property
    def arena(self) -> Array:
        """Before a run. Floats are small whole numbers, as quantised values that are held in them must be."""
        random, arena = np.random.default_rng(0), np.full(self.arena_bytes, 0x5A, np.uint8)
        for buffer, place in list(self._places.items())[1:]:
            values = arena[place].view(buffer.dtype)
            choices = {"f": [-3, -2, -1, 1, 2, 3, 4], "b": [0, 1]}.get(buffer.dtype.kind, range(64))
            values[:] = random.choice(np.array(choices, buffer.dtype), values.size)
        return arena

    def fault_in(self, found: Array, expected: Array) -> str | None:
        """Compares the arenas after a run of a candidate and after one of the default."""
        if np.array_equal(found, expected):
            return None
        nest = self.task.nest
        place = self._places[nest.output]
        if not all(
            np.array_equal(found[s], expected[s]) for s in (slice(place.start), slice(place.stop, None))
        ):
            return "it wrote outside its output"
        if nest.reduction is None or nest.reduction.dtype.kind != "f":
            return "it gave a wrong answer"
        # What is never written, such as a row's padding, must not count toward the scale.
        written = expected[place].view(nest.output.dtype) != self.arena[place].view(nest.output.dtype)
        ours, theirs = (
            arena[place].view(nest.output.dtype).astype(np.float64) for arena in (found, expected)
        )
        scale = np.abs(theirs[written & np.isfinite(theirs)]).max(initial=0)
        rounds = any(isinstance(node, Apply) and node.op == "quantize" for node in walk(nest.body))
        close = np.allclose(ours, theirs, rtol=0, atol=1 if rounds else _TOLERANCE * scale, equal_nan=True)
        return None if close else "it gave a wrong answer"
