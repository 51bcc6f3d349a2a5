"""`Interpreter`, with LiteRT's methods and its exceptions."""

import operator
import os
import weakref
from collections.abc import Callable, Sequence
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from togi import hub
from togi.compat.tflite.delegates import usable
from togi.compat.tflite.file import File
from togi.compat.tflite.outline import Details
from togi.compat.tflite.signature_runner import SignatureRunner
from togi.compat.tflite.subgraph import Subgraph
from togi.errors import TogiError
from togi.model import MOST_THREADS
from togi.specs import Array

_VIEW_HELD = (
    "There is at least 1 reference to internal data, which this call would leave stale. "
    "Keep the function that tensor() returns, and not the arrays that it gives."
)


class OpResolverType(Enum):
    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    """Rounds as LiteRT's reference kernels do. The others all mean togi's usual code."""
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class _Loan:
    """Lives as long as any view that was made from it."""

    def __init__(self, array: Array) -> None:
        self._array, self.__array_interface__ = array, array.__array_interface__


class Interpreter:
    """`allocate_tensors` compiles the model, or finds it in the cache. One thread may use it at a time."""

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        **switches: object,
    ) -> None:
        """Further `experimental_` switches steer LiteRT's delegates, and are ignored."""
        if unknown := [name for name in switches if not name.startswith("experimental_")]:
            raise TypeError(f"Interpreter() got an unexpected keyword argument {unknown[0]!r}")
        if not isinstance(experimental_op_resolver_type, OpResolverType):
            raise ValueError(f"{experimental_op_resolver_type!r} is not one of this module's OpResolverType.")
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise ValueError(f"num_threads must be an int of at least 1, not {num_threads!r}.")
        is_reference = experimental_op_resolver_type is OpResolverType.BUILTIN_REF
        threads = min(int(num_threads or 1), MOST_THREADS)
        content, delegates = _content(model_path, model_content), usable(experimental_delegates)
        file = File(content, threads, "reference" if is_reference else None, delegates)
        self._signatures = file.outline.signatures
        self._subgraphs = [
            Subgraph(file, each, experimental_preserve_all_tensors) for each in file.outline.subgraphs
        ]
        self._main = self._subgraphs[0]
        self._loans: set[weakref.ref[_Loan]] = set()

    def allocate_tensors(self) -> None:
        self._check_no_views()
        self._main.allocate()

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """`input_index` is a tensor's index. With `strict`, only free dimensions may change."""
        self._check_no_views()
        shape = np.array(tensor_size, np.int32)
        if shape.ndim != 1:
            raise ValueError(f"Shape should be 1D instead of {shape.ndim}.")
        self._main.resize(operator.index(input_index), tuple(shape.tolist()), strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies `value`, which must have the tensor's type and shape."""
        self._main.set(operator.index(tensor_index), value)

    def invoke(self) -> None:
        if self._loans:
            raise RuntimeError(_VIEW_HELD)
        self._main.invoke()

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy."""
        return self._subgraph(subgraph_index).array(operator.index(tensor_index)).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor. No view may be left when `invoke` is called."""

        def view() -> Array:
            loan = _Loan(self._main.array(operator.index(tensor_index)))
            self._loans.add(weakref.ref(loan, self._loans.discard))
            return np.asarray(loan)

        return view

    def reset_all_variables(self) -> None:
        """Clears the variable tensors, such as an LSTM's state, but not the resource variables."""
        self._main.reset_variables()

    def get_input_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.outline.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.outline.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        subgraph = self._subgraph(subgraph_index)
        return [subgraph.details(tensor.index) for tensor in subgraph.outline.tensors]

    def num_subgraphs(self) -> int:
        return len(self._subgraphs)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {key: {"inputs": [*s.inputs], "outputs": [*s.outputs]} for key, s in self._signatures.items()}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out if there is just one signature."""
        keys = list(self._signatures)
        key = keys[0] if signature_key is None and len(keys) == 1 else signature_key
        if key is None or key not in keys:
            raise ValueError(f"Invalid signature_key provided: {key!r}. The model's signatures are {keys}.")
        return SignatureRunner(self._subgraphs[self._signatures[key].subgraph], self._signatures[key])

    def _get_ops_details(self) -> list[dict[str, Any]]:
        """Private in LiteRT too, but scripts have no other way to list the operators."""
        tensors = self._main.outline.tensors
        return [
            {
                "index": number,
                "op_name": each.kind,
                "inputs": np.array(each.inputs, np.int32),
                "outputs": np.array(each.outputs, np.int32),
                "operand_types": [tensors[index].dtype for index in each.inputs if index >= 0],
                "result_types": [tensors[index].dtype for index in each.outputs],
            }
            for number, each in enumerate(self._main.outline.operators)
        ]

    def _subgraph(self, index: int) -> Subgraph:
        if not 0 <= index < len(self._subgraphs):
            raise ValueError(f"Invalid subgraph index {index}: there are {len(self._subgraphs)} subgraphs.")
        return self._subgraphs[index]

    def _check_no_views(self) -> None:
        if self._loans:
            raise RuntimeError(_VIEW_HELD)


def _content(path: str | os.PathLike[str] | None, content: bytes | None) -> bytes:
    if path and not content:
        try:
            return Path(hub.resolve(path)).read_bytes()
        except (OSError, TogiError) as error:
            raise ValueError(f"Could not open '{path}': {error}") from None
    if content and not path:
        return bytes(content)
    raise ValueError("Give either `model_path` or `model_content`, and not both.")
