"""What Loop and Scan share: a step that is repeated, as a `Repetition` if it can be and unrolled if not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from togi.errors import LimitError, ModelError, UnsupportedError
from togi.graph.control.site import Site
from togi.ops import NotConstantError, Typed
from togi.ops.functions import negation
from togi.ops.node import require
from togi.ops.shapes import checked_shape, same_shape
from togi.tensor import (
    Constant,
    Expr,
    Extent,
    Placeholder,
    Symbol,
    Tensor,
    concatenate,
    constant,
    literal,
    placeholder,
)
from togi.tensor.bodies import repetition, step_below, varying_counts
from togi.tensor.extent import has_example, reserved, symbols_of, typical
from togi.tensor.traversal import topological_order

# Each unrolled step is compiled by itself.
MOST_UNROLLED_STEPS = 64
# Room is set aside for every step that may run. Exporters write a huge trip count to mean that there is none.
_MOST_RESERVED_ELEMENTS = 2**28


class IrregularLoopError(NotConstantError):
    """A loop has no native form: its shapes change from step to step, or its results have no bound.

    `tensor`, if there is one, would give it such a form if it were known.
    """


@dataclass(frozen=True)
class Progress:
    """What a step leaves: whether to go on, what is carried, and what it yields."""

    flag: Tensor
    carried: Sequence[Typed]
    yields: Sequence[Typed] = ()


@dataclass(frozen=True)
class Iteration:
    advance: Callable[[Site, Extent, Sequence[Typed]], Progress]
    """Declares the step with this number, from what is carried into it."""
    start: Progress
    limit: Extent
    has_yields: bool
    trip_count: Tensor | None = None
    """Where `limit` comes from, if that is data."""


def iterate(site: Site, iteration: Iteration) -> tuple[Sequence[Typed], Sequence[Typed]]:
    """The last values of what is carried, and the yields of the steps that ran, stacked."""
    flag = iteration.start.flag
    if iteration.limit == 0 or _is_known(flag, False):
        return iteration.start.carried, _empty_stacks(site, iteration)
    if iteration.limit == 1 and _is_known(flag, True):
        return _unrolled(site, iteration, "")
    inner, step = site.nested(), step_below(iteration.limit, site.name())
    inner.declarations.steps.append(step)
    inputs = [placeholder(site.name(), x.tensor.shape, x.tensor.dtype) for x in iteration.start.carried]
    try:
        progress = _regular_step(inner, iteration, step, inputs)
    except LimitError:
        raise
    except (ModelError, UnsupportedError) as error:
        if isinstance(error, NotConstantError) and _is_invariant(error.tensor, inner, step, inputs):
            raise
        return _unrolled(site, iteration, str(error).removesuffix("."))
    return _repeated(site, inner, iteration, step, inputs, progress)


def _is_known(flag: Tensor, value: bool) -> bool:
    return isinstance(flag, Constant) and bool(flag.values) == value


def _is_invariant(tensor: Tensor | None, inner: Site, step: Symbol, inputs: Sequence[Tensor]) -> bool:
    sources = topological_order([tensor] if tensor else [], inner.declarations.counts)
    return bool(sources) and not any(source in inputs or step in source.symbols for source in sources)


def _advanced(site: Site, iteration: Iteration, number: Extent, carried: Sequence[Typed]) -> Progress:
    progress = iteration.advance(site, number, carried)
    for old, new in zip(carried, progress.carried, strict=True):
        require(old.dtype == new.dtype, f"what it carries changes type from {old.dtype} to {new.dtype}")
    return progress


def _regular_step(inner: Site, iteration: Iteration, step: Symbol, inputs: Sequence[Placeholder]) -> Progress:
    """Any one step, which must have the same shapes as all the others."""
    carried = [replace(x, tensor=tensor) for x, tensor in zip(iteration.start.carried, inputs, strict=True)]
    progress = _advanced(inner, iteration, step.extent, carried)
    following = []
    for old, new in zip(inputs, progress.carried, strict=True):
        if not same_shape(old.shape, new.tensor.shape):
            raise UnsupportedError(
                f"what it carries changes from {list(old.shape)} to {list(new.tensor.shape)}"
            )
        following.append(replace(new, tensor=inner.cut(new.tensor, old.shape)))
    varying = {step, *varying_counts(inner.body(inputs, ()), step)}
    for x in progress.yields:
        if symbols_of(*x.tensor.shape) & varying:
            raise UnsupportedError(f"the shape of a scan output, {list(x.tensor.shape)}, depends on the step")
    return replace(progress, carried=following)


def _repeated(
    site: Site,
    inner: Site,
    iteration: Iteration,
    step: Symbol,
    inputs: Sequence[Placeholder],
    progress: Progress,
) -> tuple[Sequence[Typed], Sequence[Typed]]:
    start, limit, checks = iteration.start, iteration.limit, inner.declarations.checks
    runs_to_limit = _is_known(start.flag, True) and _is_known(progress.flag, True)
    for x in progress.yields:
        _check_room(iteration, x.tensor, is_exact=runs_to_limit and has_example(limit))

    # Whether each check has failed so far is carried along with the rest.
    failed = [placeholder(site.name(), (), bool) for _ in checks]
    failures = [
        inner.compute((), lambda old=old, new=check.failed: old[()] | new[()])
        for old, check in zip(failed, checks, strict=True)
    ]
    flag = progress.flag if runs_to_limit else _unless_any(inner, progress.flag, failures)
    outputs = [flag, *_tensors(progress.carried), *failures, *_tensors(progress.yields)]
    body = inner.body([*inputs, *failed], outputs)
    first = [start.flag, *_tensors(start.carried), *(constant(False) for _ in checks)]

    varying = varying_counts(body, step)
    site.declarations.origins |= body.origins
    site.declarations.counts |= {s: tensor for s, tensor in body.counts.items() if s not in varying}
    results = iter(site.results(repetition(site.name(), body, step, limit, first)))
    steps_run = next(results)
    carried = [replace(x, tensor=next(results)) for x in start.carried]
    site.declarations.checks += [replace(check, failed=next(results)) for check in checks]
    if runs_to_limit or not progress.yields:
        length = limit
    else:
        length = site.count(steps_run[()], limit, start.flag if _is_known(progress.flag, True) else None)
    stacks = [replace(x, tensor=site.cut(next(results), (length, *x.tensor.shape))) for x in progress.yields]
    return carried, stacks


def _tensors(values: Sequence[Typed]) -> list[Tensor]:
    return [value.tensor for value in values]


def _unless_any(site: Site, flag: Tensor, failures: Sequence[Tensor]) -> Tensor:
    """After a failed check the values are meaningless, and might never make the flag false."""

    def element() -> Expr:
        value = flag[()]
        for failure in failures:
            value &= negation(failure[()])
        return value

    return site.compute((), element) if failures else flag


def _check_room(iteration: Iteration, entry: Tensor, is_exact: bool) -> None:
    if is_exact:
        checked_shape((iteration.limit, *entry.shape))
    elif typical(reserved(iteration.limit)) * max(typical(entry.size), 1) > _MOST_RESERVED_ELEMENTS:
        raise IrregularLoopError(
            "its scan outputs have no bound that is known before it runs", iteration.trip_count
        )


def _empty_stacks(site: Site, iteration: Iteration) -> list[Typed]:
    """No step runs, but it takes one to learn the shapes and types of the yields."""
    if not iteration.has_yields:
        return []
    yields = _advanced(site.nested(), iteration, 0, iteration.start.carried).yields

    def empty(entry: Tensor) -> Tensor:
        return site.compute((0, *map(reserved, entry.shape)), lambda *_: literal(0, entry.dtype))

    return [replace(x, tensor=empty(x.tensor)) for x in yields]


def _unrolled(site: Site, iteration: Iteration, reason: str) -> tuple[Sequence[Typed], Sequence[Typed]]:
    def refusal(obstacle: str, needed: Tensor | None) -> IrregularLoopError:
        return IrregularLoopError(
            f"it cannot be unrolled, as {obstacle}, nor compiled as a loop: {reason}", needed
        )

    progress, limit = iteration.start, iteration.limit
    if not has_example(limit) or not isinstance(progress.flag, Constant):
        # A body that is wrong in itself should say so.
        _advanced(site.nested(), iteration, 0, progress.carried)
    if not has_example(limit):
        raise refusal("its trip count depends on the data", iteration.trip_count)
    steps: list[Sequence[Typed]] = []
    while len(steps) < limit and not _is_known(progress.flag, False):
        if not isinstance(progress.flag, Constant):
            # Specialising on what a later step decides would run the whole loop at compile time.
            raise refusal("its condition depends on the data", None if steps else progress.flag)
        if len(steps) == MOST_UNROLLED_STEPS:
            raise refusal(f"it has more than {MOST_UNROLLED_STEPS} steps", None)
        progress = _advanced(site, iteration, len(steps), progress.carried)
        steps.append(progress.yields)
    if not steps:
        return progress.carried, _empty_stacks(site, iteration)
    return progress.carried, [_stacked(site, entries) for entries in zip(*steps, strict=True)]


def _stacked(site: Site, entries: Sequence[Typed]) -> Typed:
    shape = entries[0].tensor.shape
    for x in _tensors(entries):
        require(same_shape(x.shape, shape), f"a scan output changes from {list(shape)} to {list(x.shape)}")
    parts = [site.compute((1, *shape), lambda _, *at, x=x: x[at]) for x in _tensors(entries)]
    stack = concatenate(parts, 0)
    return replace(entries[0], tensor=stack if stack in parts else site.settled(stack))
