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
    except Exception as error:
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
        sketch = Sketch(
            sketch.vector, tuple(sketch.tiled), sketch.window, sketch.order and tuple(sketch.order)
        )
        if fault := _fault_in(sketch, kernel):
            axes = f"outputs {' '.join(kernel.outputs)} and sums {' '.join(kernel.sums) or 'none'}"
            raise InputError(f"{name} gave {sketch} for a kernel with {axes}, but {fault}.")
        yield sketch


def _fault_in(sketch: Sketch, kernel: Kernel) -> str | None:
    if sketch.vector not in (None, *kernel.outputs, *kernel.sums):
        return "`vector` must be one of those axes"
    if any(axis == sketch.vector or axis not in list(kernel.outputs) for axis in sketch.tiled):
        return "`tiled` must be a tuple of outputs other than `vector`"
    if sketch.window is not None and (
        sketch.window == sketch.vector or sketch.window not in list(kernel.sums)
    ):
        return "`window` must be one of the sums other than `vector`"
    if sketch.order is not None and sorted(map(str, sketch.order)) != sorted(kernel.outputs):
        return "`order` must name each output once"
    return None
