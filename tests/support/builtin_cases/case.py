"""Describes a model of one operator, and writes it in several forms."""

from dataclasses import dataclass

import numpy as np

from support.peers import run_litert
from support.quantized import KERNEL_SETS, Coded
from support.tflite_files import schema
from support.tflite_graphs import File, Graph

F32, F64, C64, BOOL = np.float32, np.float64, np.complex64, np.bool_
I8, U8, I16, U16, I32, U32, I64 = np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64


@dataclass(frozen=True)
class Case:
    """Operands are `Coded` data, or arrays of parameters. Outputs are types, or (type, scale, zero point).

    Without `outputs` there is one, which is like the first operand that is fed.
    """

    kind: str
    operands: list
    settings: object = None
    outputs: list | None = None
    steps: int = 0
    """How far from LiteRT reference rounding may be. Fast rounding may be one step away."""
    kernels: str = "reference"
    """Which of LiteRT's sets is the oracle."""
    edit: object = None
    """A function that changes the unpacked model, for what few operators need."""
    fixed: tuple = ()
    """Positions of parameters that LiteRT takes only as constants."""
    body: str | None = None
    """The operator of a second subgraph, which combines two scalars. Empty if it returns the second."""

    @property
    def data(self):
        return next(x for x in self.operands if isinstance(x, Coded) and x.fed)

    @property
    def results(self):
        like_data = self.outputs or [(self.data.values.dtype, self.data.scale, self.data.zero_point)]
        return [each if isinstance(each, tuple) else (each, None, 0) for each in like_data]

    @property
    def label(self):
        first = next(x for x in self.operands if x is not None)
        typed = next((x.values for x in self.operands if isinstance(x, Coded)), first)
        return f"{self.kind} {'quantised ' * bool(self.results[0][1])}{typed.dtype}"

    def written(self, is_dynamic=False, shapes=None):
        """The file and its feeds. A dynamic one is fed its parameters, and its data has free dimensions."""
        file, feeds, operands = File(), {}, []
        graph = file.main
        for position, x in enumerate(self.operands):
            name = f"x{position}"
            if x is None:
                operands.append(-1)
                continue
            is_data = isinstance(x, Coded)
            x = x if is_data else Coded(np.asarray(x), None, fed=is_dynamic and position not in self.fixed)
            if x.fed:
                feeds[name] = x.values
                shape = [-extent if is_dynamic and is_data else extent for extent in x.values.shape]
                operands.append(graph.input(shape, x.values.dtype, name))
            else:
                operands.append(graph.constant(x.values, name=name))
            if x.scale is not None:
                scales = F32(x.scale).reshape(-1)
                file.model.subgraphs[0].tensors[-1].quantization = schema.QuantizationParametersT(
                    scale=scales, zeroPoint=[x.zero_point] * len(scales), quantizedDimension=x.axis
                )
        outputs = []
        for position, (dtype, scale, zero_point) in enumerate(self.results):
            shape = [-(n or 1) if is_dynamic else n for n in shapes[position]] if shapes else []
            outputs.append(graph.tensor(shape, dtype, f"y{position}", scale, zero_point))
        graph.gives(*graph.add(self.kind, operands, outputs, self.settings))
        if self.body is not None:
            body = Graph(file)
            pair = [body.input((), self.data.values.dtype) for _ in range(2)]
            body.gives(body.add(self.body, pair) if self.body else pair[1])
        if self.edit:
            self.edit(file.model)
        return file.content(), feeds

    def litert_results(self):
        return list(map(np.asarray, run_litert(*self.written(), KERNEL_SETS[self.kernels]).values()))


def version(number):
    return lambda model: setattr(model.operatorCodes[0], "version", number)


def fed(values, dtype=None):
    return Coded(np.asarray(values, dtype), None)


def noise(*shape, dtype=F32, low=-4, high=4, seed=0):
    """An array. Integers include `low` and `high`, as far as their type does."""
    rng, kind = np.random.default_rng([seed, *shape]), np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if kind == "c":
        return (noise(*shape, seed=seed) + 1j * noise(*shape, seed=seed + 9)).astype(dtype)
    if kind == "f":
        return rng.uniform(low, high, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(max(low, limits.min), min(high, limits.max), shape, dtype, True)


def data(*shape, **distribution):
    return fed(noise(*shape, **distribution))


def wide(*shape, dtype, seed=0):
    """Data that spreads over the whole of a type of up to 32 bits."""
    return data(*shape, dtype=dtype, low=-(2**31), high=2**32, seed=seed)


def ints(*values, dtype=I32):
    return np.array(values, dtype)
