"""Loads sketch rules from a user's Python file."""

import runpy
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from togi.errors import InputError
from togi.tune.sketches import Kernel, Rule, Sketch


def load_rules(path: Path) -> list[Rule]:
    if not path.is_file():
        raise InputError(f"There is no file of rules '{path}'.")
    try:
        rules = runpy.run_path(str(path)).get("RULES")
    except (Exception, SystemExit) as error:
        raise InputError(f"The rules in '{path}' cannot be loaded: {type(error).__name__}: {error}") from None
    if not (isinstance(rules, list | tuple) and all(map(callable, rules))):
        raise InputError(f"'{path}' must define RULES, a list of functions from a Kernel to Sketches.")
    return [
        partial(_checked, rule, f"The rule {getattr(rule, '__name__', rule)} in '{path}'") for rule in rules
    ]


def _checked(rule: Rule, name: str, kernel: Kernel) -> Iterator[Sketch]:
    try:
        sketches = list(rule(kernel) or ())
    except Exception as error:
        raise InputError(f"{name} raised {type(error).__name__}: {error}") from None
    for sketch in sketches:
        if not isinstance(sketch, Sketch):
            raise InputError(f"{name} gave {sketch!r}, which is not a togi.tune.Sketch.")
        if fault := _fault_in(sketch, kernel):
            axes = f"outputs {' '.join(kernel.outputs)} and sums {' '.join(kernel.sums) or 'none'}"
            raise InputError(f"{name} gave {sketch} for a kernel with {axes}, but {fault}.")
        yield Sketch(sketch.vector, tuple(sketch.tiled), sketch.window, tuple(sketch.order or ()) or None)


def _fault_in(sketch: Sketch, kernel: Kernel) -> str | None:
    if sketch.vector not in (None, *kernel.outputs, *kernel.sums):
        return "`vector` must be one of those axes"
    if not _names_some(sketch.tiled, [axis for axis in kernel.outputs if axis != sketch.vector]):
        return "`tiled` must be a tuple of distinct outputs other than `vector`"
    if sketch.window is not None and (
        sketch.window == sketch.vector or sketch.window not in list(kernel.sums)
    ):
        return "`window` must be one of the sums other than `vector`"
    order = list(kernel.outputs) if sketch.order is None else sketch.order
    if not _names_some(order, list(kernel.outputs)) or len(order) < len(kernel.outputs):
        return "`order` must name each output once"
    return None


def _names_some(given: object, axes: list[str]) -> bool:
    """Each at most once."""
    return isinstance(given, list | tuple) and all(a in axes and given.count(a) == 1 for a in given)
