"""Inferences on arrays that stay where they are, which spares each call its checks and allocations."""

from collections.abc import Sequence

import numpy as np

from togi.runtime.pool import Pool
from togi.runtime.state import State
from togi.runtime.workspace import Measures, Workspace, addresses_of
from togi.specs import Array, Variable


class Binding:
    """`run` reads what `inputs` hold at the time, and overwrites `outputs`."""

    def __init__(
        self,
        workspaces: Pool[Workspace],
        measures: Measures,
        inputs: Sequence[Array],
        variables: Sequence[Variable],
        state: State,
    ) -> None:
        self._workspaces, self._measures = workspaces, measures
        self._variables, self._state = variables, state
        own = measures.outputs[: len(measures.outputs) - len(variables)]
        self.inputs, self.outputs = tuple(inputs), tuple(np.zeros(shape, dtype) for shape, dtype in own)
        self._addresses = addresses_of(self.inputs + self.outputs)

    def run(self) -> None:
        if self._variables:
            self._state.advance(self._variables, self._step)
        else:
            self._launch(self._addresses)

    def _step(self, old: list[Array]) -> list[Array]:
        new, own, count = [np.empty_like(array) for array in old], self._addresses, len(self.inputs)
        self._launch(own[:count] + addresses_of(old) + own[count:] + addresses_of(new))
        return new

    def _launch(self, addresses: list[int]) -> None:
        workspace, home = self._workspaces.take()
        try:
            workspace.run(addresses, self._measures, None)
        finally:
            home.append(workspace)
