"""What a model keeps from one inference to the next.

Generated code stays a function of its inputs: it takes each variable's value after the other inputs, and
gives the next one after the other outputs.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from togi.runtime.forks import ProcessLock
from togi.specs import Array, Variable


class State:
    """The variables' values by name, so that several compiled forms or signatures can share them."""

    def __init__(self, values: Mapping[str, Array] | None = None) -> None:
        self._values = dict(values or {})
        """Those that have been written. An inference replaces the arrays, and changes none."""
        self._lock = ProcessLock()

    def advance(self, variables: Sequence[Variable], infer: Callable[[list[Array]], list[Any]]) -> list[Any]:
        """Calls `infer` on the values, and keeps its last results in their place. Returns the others.

        Callers take turns, and one that fails changes nothing.
        """
        with self._lock():
            values = self._values
            results = infer([values.get(variable.name, variable.initial) for variable in variables])
            updates = {variable.name: results.pop() for variable in reversed(variables)}
            values.update(updates)
            return results

    def own(self, variable: Variable) -> Array:
        """The array that holds its value until the next inference, for a caller that may write to it."""
        with self._lock():
            return self._values.setdefault(variable.name, variable.initial.copy())

    def reset(self, prefix: str = "") -> None:
        """Of the variables whose names begin so."""
        with self._lock():
            self._values = {name: x for name, x in self._values.items() if not name.startswith(prefix)}

    def __reduce__(self) -> tuple[Any, ...]:
        return State, (self._values.copy(),)
