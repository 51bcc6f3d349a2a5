"""Non-maximum suppression: of boxes that overlap, the one with the best score is kept."""

from dataclasses import dataclass

import numpy as np

from togi.ops.functions import negation
from togi.ops.node import Node, require
from togi.ops.ordering import Heap, is_above, stably
from togi.ops.patterns import elementwise, reshaped
from togi.ops.registry import operator
from togi.ops.shapes import holds_one_value, same_shape
from togi.tensor import (
    Constant,
    Expr,
    Extent,
    Index,
    RoutineBuilder,
    Tensor,
    compute,
    constant,
    maximum,
    minimum,
    position,
)
from togi.tensor.extent import smaller


@dataclass(frozen=True)
class _Limits:
    """Scalars, which may come from data."""

    boxes_per_class: Tensor
    overlap: Tensor
    score: Tensor | None


@dataclass(frozen=True)
class _Box:
    low: tuple[Expr, ...]
    high: tuple[Expr, ...]

    @property
    def sides(self) -> list[Expr]:
        return [high - low for low, high in zip(self.low, self.high, strict=True)]

    @property
    def area(self) -> Expr:
        height, width = self.sides
        return height * width

    def __and__(self, other: "_Box") -> "_Box":
        return _Box(tuple(map(maximum, self.low, other.low)), tuple(map(minimum, self.high, other.high)))


@operator("NonMaxSuppression")
def non_max_suppression(node: Node) -> Tensor:
    boxes, scores = node.input(0), node.input(1)
    require(
        scores.rank == 3 and same_shape(boxes.shape, (scores.shape[0], scores.shape[2], 4)),
        f"boxes of {list(boxes.shape)} do not suit scores of {list(scores.shape)}",
    )
    limits = _Limits(
        _scalar(node, 2) or constant(np.int64(0)),
        _scalar(node, 3) or constant(np.float32(0)),
        _scalar(node, 4),
    )
    node.check(
        elementwise(lambda t: (t >= 0) & (t <= 1), limits.overlap), "iou_threshold must be from 0 to 1"
    )
    room = scores.shape[2]
    if isinstance(limit := node.optional(2) or limits.boxes_per_class, Constant):
        room = smaller(room, int(limit.values.max(initial=0)))
    corners = _corners(boxes, centred=node.flag("center_point_box"))
    triples, total = _listed(*_survivors(corners, scores, limits, room))
    return compute((node.count(total, triples.shape[0]), 3), lambda n, column: triples[n, column])


def _scalar(node: Node, number: int) -> Tensor | None:
    if (tensor := node.optional(number)) is None or tensor.size == 0:
        return None
    require(holds_one_value(tensor), f"input {number} must hold one value")
    return reshaped(tensor, ())


def _corners(boxes: Tensor, centred: bool) -> tuple[Tensor, Tensor]:
    """Each box's lower two coordinates, and its higher two."""

    def ends(image: Index, box: Index, axis: Index) -> tuple[Expr, Expr]:
        a, b = boxes[image, box, axis], boxes[image, box, axis + 2]
        return (a - b * 0.5, a + b * 0.5) if centred else (minimum(a, b), maximum(a, b))

    shape = (*boxes.shape[:2], 2)
    return compute(shape, lambda *at: ends(*at)[0]), compute(shape, lambda *at: ends(*at)[1])


def _survivors(corners: tuple[Tensor, Tensor], scores: Tensor, limits: _Limits, room: Extent) -> list[Tensor]:
    """For each image and class, at most `room` boxes from the best down, and their number.

    Candidates leave a heap one at a time, so those that are never reached are never sorted.
    """
    images, classes, boxes = scores.shape
    code = RoutineBuilder("suppress", steps=images * classes)
    kept, totals = code.result((images, classes, room)), code.result((images, classes))
    lows, highs, all_scores = map(code.operand, (*corners, scores))
    image = code.variable(code.step / position(classes))
    label = code.variable(code.step - image * position(classes))
    wanted = code.variable(minimum(code.operand(limits.boxes_per_class)[()], position(room)))
    most_overlap = code.variable(code.operand(limits.overlap)[()])

    def score(number: Expr) -> Expr:
        return all_scores[image, label, number]

    def box(number: Expr) -> _Box:
        return _Box(*(tuple(code.variable(c[image, number, axis]) for axis in (0, 1)) for c in (lows, highs)))

    storage = code.result((images * classes, boxes))
    candidates = Heap(code, storage, lambda a, b: stably(is_above, score(a), score(b), a, b))
    with code.loop(boxes) as number:
        if limits.score is None:
            candidates.append(number)
        else:
            with code.when(score(number) > code.operand(limits.score)[()]):
                candidates.append(number)
    candidates.arrange()

    total = code.variable(0)
    with code.as_long_as((candidates.size > 0) & (total < wanted)):
        number = candidates.pop()
        candidate, rival, survives = box(number), code.variable(0), code.variable(True, bool)
        with code.as_long_as(survives & (rival < total)):
            better = box(kept[image, label, rival])
            common = candidate & better
            with code.when(minimum(*common.sides) > 0):
                overlap = common.area / (candidate.area + better.area - common.area)
                code.set(survives, negation(overlap > most_overlap))
            code.set(rival, rival + 1)
        with code.when(survives):
            kept[image, label, total] = number
            code.set(total, total + 1)
    totals[image, label] = total
    return [*code.finish(operations=20 * scores.size).results[:2]]


def _listed(kept: Tensor, totals: Tensor) -> tuple[Tensor, ...]:
    """A row of image, class and box for each survivor, and the number of rows."""
    code = RoutineBuilder("list_survivors")
    triples, row = code.result((kept.size, 3)), code.variable(0)
    with (
        code.loop(totals.shape[0]) as image,
        code.loop(totals.shape[1]) as label,
        code.loop(code.operand(totals)[image, label]) as rank,
    ):
        for column, value in enumerate([image, label, code.operand(kept)[image, label, rank]]):
            triples[row, column] = value
        code.set(row, row + 1)
    code.result(())[()] = row
    return code.finish(operations=kept.size).results
