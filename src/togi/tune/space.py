"""The schedules of one task: sketches filled in at random, and the mutations and crossover between them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from togi.schedule import Loop, Schedule
from togi.schedule.legality import fault_in
from togi.schedule.profile import Profile
from togi.schedule.schedule import tile_sizes
from togi.schedule.tiles import registers_for
from togi.tensor.extent import typical
from togi.tune.sketches import Kernel, Read, Rule, Sketch
from togi.tune.tasks import Task

_MOST_VECTORS = 8
_MOST_UNROLLED = 16
# More terms in one pass gain nothing, and take long to compile.
_MOST_TERMS = 200
_ENOUGH_SHARES = 8


@dataclass(frozen=True)
class Genes:
    sketch: Sketch
    sizes: Mapping[str, int]
    """Of the tile, in vectors, points or dot products' groups. An axis that is absent has 1."""
    order: tuple[str, ...]
    sum_order: tuple[str, ...]
    blocks: tuple[tuple[str, int], ...]
    """Outermost first, each in tiles."""
    prefetch: bool
    mixed: bool


class Space:
    def __init__(self, task: Task, rules: Sequence[Rule]) -> None:
        self.task, nest = task, task.nest
        self.profile = profile = Profile(nest, task.target)
        self.target = profile.target
        self._axes = {axis.name: axis for axis in (*nest.axes, *nest.reduce_axes)}
        self._fixed = {axis.name: step for axis, step in ({nest.row: 1} | nest.unrolled).items() if axis}
        reads = (
            Read(
                {a.name: None if n is None else typical(n) for a, n in stream.strides.items()},
                stream.constant,
            )
            for stream in profile.term_streams or profile.epilogue_streams
        )
        self.kernel = Kernel(
            {axis.name: axis.length for axis in nest.axes if axis.name not in self._fixed},
            {axis.name: axis.length for axis in nest.reduce_axes},
            tuple(reads),
            self.target.lanes,
            registers_for(profile, self.target),
        )
        self.sketches = list(dict.fromkeys(sketch for rule in rules for sketch in rule(self.kernel)))

    def sample(self, random: Random) -> Genes:
        sketch = random.choice(self.sketches)
        genes = Genes(sketch, {}, tuple(self.kernel.outputs), tuple(self.kernel.sums), (), False, True)
        genes = self._unrolled(self._retiled(genes, random), random)
        for change, chance in (self._reordered, 0.7), (self._blocked, 0.3), (self._blocked, 0.1):
            genes = change(genes, random) if random.random() < chance else genes
        return replace(genes, prefetch=random.random() < 0.3, mixed=random.random() < 0.7)

    def mutate(self, genes: Genes, random: Random) -> Genes:
        changes: dict[Callable[[Genes, Random], Genes], int] = {
            self._resized: 6,
            self._retiled: 2,
            self._resketched: 2,
            self._unrolled: 4,
            self._reordered: 3,
            self._sums_reordered: 1,
            self._blocked: 3,
            lambda genes, _: replace(genes, prefetch=not genes.prefetch): 2,
            lambda genes, _: replace(genes, mixed=not genes.mixed): 1,
        }
        (change,) = random.choices(list(changes), list(changes.values()))
        return change(genes, random)

    def cross(self, first: Genes, second: Genes, random: Random) -> Genes:
        """The register tile, the sum's loops, the order and the caching each come whole from one parent."""
        tile, sums, order, caching = (random.choice((first, second)) for _ in range(4))
        sizes = {axis: n for axis, n in sums.sizes.items() if axis in self.kernel.sums}
        sizes |= {axis: tile.sizes.get(axis, 1) for axis in self._tile_axes(tile.sketch)}
        return Genes(
            tile.sketch, sizes, order.order, sums.sum_order, caching.blocks, caching.prefetch, tile.mixed
        )

    def genes_of(self, schedule: Schedule) -> Genes:
        outputs, names = self.kernel.outputs, [loop.axis for loop in schedule.loops]
        tiled = tuple(axis for axis in outputs if axis != schedule.vector and schedule.step(axis) > 1)
        return Genes(
            Sketch(schedule.vector, tiled, schedule.window),
            {axis: max(schedule.step(axis) // self._unit(axis, schedule.vector), 1) for axis in names},
            tuple(axis for axis in names if axis in outputs),
            tuple(axis for axis in names if axis in self.kernel.sums),
            tuple((b.axis, b.step // schedule.step(b.axis)) for b in schedule.blocks if b.axis in outputs),
            schedule.prefetch,
            schedule.mixed is not None,
        )

    def schedule_of(self, genes: Genes) -> Schedule | None:
        """In a normal form, without genes that have no effect. None for one that cannot be built."""
        sketch, nest = genes.sketch, self.task.nest
        counted = {*self._tile_axes(sketch), *self.kernel.sums}
        sizes = {axis: min(genes.sizes.get(axis, 1), self._most(axis, sketch)) for axis in counted}
        sizes |= {sketch.window: self._most(sketch.window, sketch)} if sketch.window else {}
        steps = {
            axis: sizes.get(axis, 1) * self._unit(axis, sketch.vector) for axis in self._axes
        } | self._fixed
        row = [nest.row.name] if nest.row else []
        unrolled = [axis.name for axis in nest.axes if axis in nest.unrolled and axis is not nest.row]
        order = [*row, *(sketch.order or genes.order), *unrolled]
        blocks = dict.fromkeys(Loop(axis, tiles * steps[axis]) for axis, tiles in genes.blocks)
        weighted = any(read.weights and sketch.vector in read.strides for read in self.kernel.reads)
        schedule = Schedule(
            loops=tuple(Loop(axis, steps[axis]) for axis in (*order, *genes.sum_order)),
            vector=sketch.vector,
            parallel=self._parallel(steps),
            window=sketch.window,
            group=self.profile.group(self._axes.get(sketch.vector or "")),
            blocks=tuple(block for block in blocks if block.step < self._axes[block.axis].length),
            prefetch=genes.prefetch and weighted and bool(self.kernel.sums),
            mixed=self._mixed(sketch, steps) if genes.mixed else None,
        )
        crowded = math.prod(sizes[axis] for axis in self._tile_axes(sketch)) > self._most_sums
        too_long = math.prod(sizes.values()) > _MOST_TERMS
        return None if crowded or too_long or fault_in(schedule, nest, self.task.target) else schedule

    @property
    def _most_sums(self) -> int:
        return 2 if self.task.nest.unrolled else self.kernel.registers - 1

    def _tile_axes(self, sketch: Sketch) -> list[str]:
        return [*filter(None, [sketch.vector]), *sketch.tiled]

    def _unit(self, axis: str, vector: str | None) -> int:
        if axis == vector:
            return self.kernel.lanes
        return self.profile.group(self._axes.get(vector or "")) if [axis] == [*self.kernel.sums][-1:] else 1

    def _most(self, axis: str, sketch: Sketch) -> int:
        whole = -(-self._axes[axis].length // self._unit(axis, sketch.vector))
        return min(whole, _MOST_VECTORS) if axis == sketch.vector else whole

    def _parallel(self, steps: Mapping[str, int]) -> str | None:
        """Trials run on one thread, so they say nothing about this. It stays while it has enough tiles."""
        default = self.task.default.parallel
        if default is None or self.task.nest.row:
            return default
        axes = [default, *self.kernel.outputs]
        return max(axes, key=lambda axis: min(-(-self._axes[axis].length // steps[axis]), _ENOUGH_SHARES))

    def _mixed(self, sketch: Sketch, steps: Mapping[str, int]) -> str | None:
        for axis in sketch.tiled[-1:]:
            tiling = self._axes[axis].length, steps[axis]
            if self._axes[axis] in self.profile.mixable and tile_sizes(*tiling, True) != tile_sizes(*tiling):
                return axis
        return None

    def _retiled(self, genes: Genes, random: Random) -> Genes:
        sizes = {axis: n for axis, n in genes.sizes.items() if axis in self.kernel.sums}
        room, axes = self._most_sums, self._tile_axes(genes.sketch)
        for number, axis in enumerate(axes, 1):
            most = min(self._most(axis, genes.sketch), room >> (len(axes) - number))
            sizes[axis] = random.randint(min(1 + (axis in genes.sketch.tiled), max(most, 1)), max(most, 1))
            room //= sizes[axis]
        return replace(genes, sizes=sizes)

    def _resized(self, genes: Genes, random: Random) -> Genes:
        """One side of the tile grows or shrinks by one, and another may fill the registers that are left."""
        axes, sizes = self._tile_axes(genes.sketch), dict(genes.sizes)
        random.shuffle(axes)
        for axis in axes[:1]:
            sizes[axis] = max(sizes.get(axis, 1) + random.choice((-1, 1)), 1)
        for axis in axes[1:2] if random.random() < 0.5 else ():
            others = math.prod(sizes.get(other, 1) for other in axes if other != axis)
            sizes[axis] = max((self._most_sums - random.randint(1, 3)) // others, 1)
        return replace(genes, sizes=sizes)

    def _resketched(self, genes: Genes, random: Random) -> Genes:
        return self._retiled(replace(genes, sketch=random.choice(self.sketches)), random)

    def _unrolled(self, genes: Genes, random: Random) -> Genes:
        """The innermost loop of the sum by a factor, and the one round it whole or not at all."""
        sizes, innermost = dict(genes.sizes), genes.sum_order[-1:]
        for axis in genes.sum_order[-2:]:
            whole = self._most(axis, genes.sketch)
            factors = [n for n in range(1, _MOST_UNROLLED + 1) if whole % n == 0 or n in (2, 4)]
            if axis != genes.sketch.vector:
                sizes[axis] = random.choice(
                    factors if axis in innermost else [1, 1, whole if whole <= 7 else 1]
                )
        return replace(genes, sizes=sizes)

    def _reordered(self, genes: Genes, random: Random) -> Genes:
        return replace(genes, order=_one_moved(genes.order, random))

    def _sums_reordered(self, genes: Genes, random: Random) -> Genes:
        return replace(genes, sum_order=_one_moved(genes.sum_order, random))

    def _blocked(self, genes: Genes, random: Random) -> Genes:
        """Drops a level of cache blocks, or adds one inside the others."""
        blocks = list(genes.blocks)
        if blocks and (len(blocks) > 2 or random.random() < 0.5):
            del blocks[random.randrange(len(blocks))]
        elif self.kernel.outputs:
            axis = random.choice(list(self.kernel.outputs))
            tiles = self._axes[axis].length / (
                genes.sizes.get(axis, 1) * self._unit(axis, genes.sketch.vector)
            )
            tiles = min([tiles, *(n for blocked, n in blocks if blocked == axis)])
            blocks.append((axis, max(math.ceil(tiles / random.choice((2, 3, 4, 6, 8, 16))), 1)))
        return replace(genes, blocks=tuple(blocks))


def _one_moved(order: tuple[str, ...], random: Random) -> tuple[str, ...]:
    if len(order) < 2:
        return order
    moved, (old, new) = list(order), random.sample(range(len(order)), 2)
    moved.insert(new, moved.pop(old))
    return tuple(moved)
