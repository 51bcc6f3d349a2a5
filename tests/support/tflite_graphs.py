"""Writes TFLite files of several operators, subgraphs and signatures."""

import struct

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.tflite_files import options, pack

RESOURCE = "RESOURCE"


class File:
    def __init__(self):
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()], signatureDefs=[]
        )
        self.main = Graph(self)

    def content(self):
        return pack(self.model)

    def write(self, path):
        path.write_bytes(self.content())
        return path


class Graph:
    """A new subgraph of `file`. Tensors go by their indices, and an array stands for a new constant."""

    def __init__(self, file):
        self._model, self.index = file.model, len(file.model.subgraphs)
        self._graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self._model.subgraphs.append(self._graph)

    def tensor(self, shape=(), dtype=np.float32, name=None, scale=None, zero_point=0, **fields):
        """A negative extent is free, and recorded as its magnitude."""
        kind = {RESOURCE: RESOURCE, bytes: "STRING"}.get(dtype) or np.dtype(dtype).name.upper()
        tensor = schema.TensorT(
            name=name or f"t{self.index}_{len(self._graph.tensors)}",
            type=getattr(schema.TensorType, kind),
            shape=[abs(extent) for extent in shape],
            shapeSignature=[max(extent, -1) for extent in shape] if min(shape, default=0) < 0 else None,
            quantization=scale and schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero_point]),
            hasRank=True,
            **fields,
        )
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def input(self, *arguments, **fields):
        self._graph.inputs.append(self.tensor(*arguments, **fields))
        return self._graph.inputs[-1]

    def constant(self, values, **fields):
        values = np.asarray(values)
        is_text = values.dtype.kind == "S"
        content = _packed_strings(values.ravel().tolist()) if is_text else values.tobytes()
        self._model.buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
        dtype = bytes if is_text else values.dtype
        return self.tensor(values.shape, dtype, buffer=len(self._model.buffers) - 1, **fields)

    def like(self, index, other=None):
        """A new tensor of the type, shape and scale of one in this graph, or in `other`."""
        copy = schema.TensorT(**vars((other or self)._graph.tensors[index]))
        copy.name, copy.buffer, copy.isVariable = f"t{self.index}_{len(self._graph.tensors)}", 0, False
        self._graph.tensors.append(copy)
        return len(self._graph.tensors) - 1

    def add(self, kind, operands, outputs=None, settings=None):
        """By default there is one output, which is like the first operand. Returns it, or the list."""
        operands = [x if isinstance(x, int) else self.constant(x) for x in operands]
        outputs = self.like(operands[0]) if outputs is None else outputs
        code = getattr(schema.BuiltinOperator, kind)
        self._model.operatorCodes.append(
            schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code)
        )
        operator = schema.OperatorT(
            opcodeIndex=len(self._model.operatorCodes) - 1,
            inputs=operands,
            outputs=[outputs] if isinstance(outputs, int) else outputs,
        )
        name = type(settings).__name__[:-1]
        if hasattr(schema.BuiltinOptions, name):
            operator.builtinOptions, operator.builtinOptionsType = (
                settings,
                getattr(schema.BuiltinOptions, name),
            )
        elif settings:
            operator.builtinOptions2, operator.builtinOptions2Type = (
                settings,
                getattr(schema.BuiltinOptions2, name),
            )
        self._graph.operators.append(operator)
        return outputs

    def gives(self, *outputs):
        self._graph.outputs = list(outputs)
        return self

    def sign(self, key, inputs, outputs):
        """Each of the two is a dict of tensors by name."""
        inputs, outputs = (
            [schema.TensorMapT(name=name, tensorIndex=index) for name, index in tensors.items()]
            for tensors in (inputs, outputs)
        )
        self._model.signatureDefs.append(
            schema.SignatureDefT(inputs=inputs, outputs=outputs, signatureKey=key, subgraphIndex=self.index)
        )

    def handle(self, name):
        settings = options("VarHandle", container="", sharedName=name)
        return self.add("VAR_HANDLE", [], self.tensor((), RESOURCE), settings)

    def read(self, handle, shape=(), dtype=np.float32, **fields):
        return self.add("READ_VARIABLE", [handle], self.tensor(shape, dtype, **fields))

    def assign(self, handle, value):
        self.add("ASSIGN_VARIABLE", [handle, value], [])

    def call_once(self, graph):
        self.add("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=graph.index))


def initialiser(file, **values):
    """A subgraph for CALL_ONCE that gives variables these values."""
    graph = Graph(file)
    for name, value in values.items():
        graph.assign(graph.handle(name), value)
    return graph


def running_sum(start=(1.0, 2.0, 3.0)):
    """y = total = total + x, where `total` is a resource variable."""
    file, start = File(), np.float32(start)
    main = file.main
    x = main.input(start.shape, name="x")
    main.call_once(initialiser(file, total=start))
    total = main.handle("total")
    y = main.add("ADD", [main.read(total, start.shape), x], main.tensor(start.shape, name="y"))
    main.assign(total, y)
    main.gives(y)
    return file


def counted_lookup():
    """y = table[index] + calls, where `calls` counts in a variable. An index beyond 2 is refused."""
    file = File()
    main = file.main
    index = main.input((1,), np.int32, "index")
    main.call_once(initialiser(file, calls=np.float32([0])))
    calls = main.handle("calls")
    count = main.add("ADD", [main.read(calls, (1,)), np.float32([1])])
    main.assign(calls, count)
    found = main.add("GATHER", [np.float32([10, 20, 30]), index], main.tensor((1,)), options("Gather"))
    main.gives(main.add("ADD", [found, count], main.tensor((1,), name="y")))
    return file


def ever_longer():
    """Repeats x once more in each call. Generated code cannot have that, so the host takes part."""
    file = File()
    main = file.main
    x = main.input((1,))
    main.call_once(initialiser(file, n=np.int32([1])))
    size = main.add("ADD", [main.read(handle := main.handle("n"), (1,), np.int32), np.int32([1])])
    main.assign(handle, size)
    main.gives(main.add("TILE", [x, size], main.tensor((-1,))))
    return file


def account():
    """Signatures that share a variable: `deposit` adds the sum of `amounts`, and `balance` scales it."""
    file = File()
    deposit, balance = file.main, Graph(file)
    start = initialiser(file, money=np.float32([5]))
    amounts = deposit.input((-2,), name="deposit_amounts:0")
    deposit.call_once(start)
    money = deposit.handle("money")
    paid = deposit.add(
        "SUM", [amounts, np.int32([0])], deposit.tensor((1,)), options("Reducer", keepDims=True)
    )
    total = deposit.add("ADD", [deposit.read(money, (1,)), paid], deposit.tensor((1,), name="call:0"))
    deposit.assign(money, total)
    deposit.gives(total, paid).sign("deposit", {"amounts": amounts}, {"paid": paid, "total": total})

    rate, fee = (balance.input((1,), name=f"balance_{name}:0") for name in ("rate", "fee"))
    balance.call_once(start)
    value = balance.add("SUB", [balance.add("MUL", [balance.read(balance.handle("money"), (1,)), rate]), fee])
    balance.gives(value).sign("balance", {"fee": fee, "rate": rate}, {"value": value})
    return file


def branching_loop():
    """Doubles x while it is below 100. Its body does so in either branch of an IF."""
    file = File()
    test, body, arm = Graph(file), Graph(file), Graph(file)
    test.gives(test.add("LESS", [test.input((1,)), np.float32([100])], test.tensor((1,), bool)))
    arm.gives(arm.add("ADD", [arm.input((1,))] * 2))
    is_small = body.add("LESS", [x := body.input((1,)), np.float32([9])], body.tensor((1,), bool))
    arms = options("If", thenSubgraphIndex=arm.index, elseSubgraphIndex=arm.index)
    body.gives(body.add("IF", [is_small, x], body.like(x), arms))
    main, parts = file.main, options("While", condSubgraphIndex=test.index, bodySubgraphIndex=body.index)
    main.gives(main.add("WHILE", [main.add("ADD", [main.input((1,)), np.float32([1])])], settings=parts))
    return file


def _packed_strings(strings):
    offsets = np.cumsum([4 * (len(strings) + 2), *map(len, strings)]).tolist()
    return struct.pack(f"<{len(offsets) + 1}i", len(strings), *offsets) + b"".join(strings)
