"""Calls one signature of a model with arrays by name."""

import numpy as np
from numpy.typing import ArrayLike

from togi.compat.tflite.outline import Details, SignatureOutline
from togi.compat.tflite.subgraph import Subgraph
from togi.specs import Array


class SignatureRunner:
    """What `Interpreter.get_signature_runner` returns. A call resizes and allocates as it needs to."""

    def __init__(self, subgraph: Subgraph, signature: SignatureOutline) -> None:
        self._subgraph, self._inputs, self._outputs = subgraph, signature.inputs, signature.outputs

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, Array]:
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"The signature takes the inputs {list(self._inputs)}, not {list(inputs)}.")
        subgraph = self._subgraph
        for name, value in inputs.items():
            subgraph.resize(self._inputs[name], np.shape(value), strict=False)
        subgraph.allocate()
        for name, value in inputs.items():
            subgraph.set(self._inputs[name], value)
        subgraph.invoke()
        return {name: subgraph.array(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}
