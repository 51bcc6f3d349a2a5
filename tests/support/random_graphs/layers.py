"""Draws float networks, from layers that are shaped to reach each of the planner's fusions and algorithms.

A layer takes the builder and a value, and may raise `UnfitError`, after which another is tried.
"""

import math

import numpy as np
from onnx import helper, numpy_helper

from support.graphs import integers, node, value_info
from support.random_graphs.network import Builder, UnfitError

_MOST_ATTEMPTS = 40
_LARGEST_VALUE = 30

_PICTURE, _SEQUENCE, _ANY = {}, {}, {}
"""The layers for each kind of value, with their odds."""


def draw_network(seed):
    b = Builder(seed)
    start, layers = b.one_of(_STARTS)
    x, unread = start(b), {}
    wanted, earlier = b.integer(2, 4), [x]
    for _ in range(_MOST_ATTEMPTS):
        x = earlier[-1] if b.chance(0.8) else b.one_of(earlier)
        odds = layers if b.chance(0.7) else _ANY
        b.results = earlier
        try:
            y = b.one_of([layer for layer, times in odds.items() for _ in range(times)])(b, x)
            if y.magnitude > _LARGEST_VALUE:
                y = b.add("Mul", y, 2.0 ** -round(math.log2(y.magnitude / 4)))
        except UnfitError:
            continue
        if y is not x and y.rank and y.magnitude > 1e-3:
            earlier.append(y)
            unread.pop(x, None)
            unread[y] = None
        if len(earlier) > wanted:
            break
    network = b.network([*unread, *(y for y in earlier[1:] if b.chance(0.1))])
    # With ceil_mode, ONNX Runtime can infer another shape for a pool than it computes, and refuse the graph.
    return network if network.suits_onnxruntime() else draw_network(seed + 2**32)


def _picture(b):
    batch = b.length(1, b.one_of([1, 1, 1, 3]), 0.5)
    channels = b.one_of([1, 3, 3, b.channels(), b.channels()])
    if b.chance(0.12):
        return b.feed([batch, channels, b.length(3, 40, 0.7)])
    sides = [b.length(b.one_of([1, 7, 9, 14]), 18, 0.6), b.length(b.one_of([1, 4]), 19, 0.6)]
    if b.chance(0.4):
        return b.add("Transpose", b.feed([batch, *sides, channels]), perm=[0, 3, 1, 2])
    return b.feed([batch, channels, *sides])


def _sequence(b):
    batch = [b.length(1, 3, 0.5)] if b.chance(0.7) else []
    return b.feed([*batch, b.length(1, b.one_of([4, 20, 55]), 0.8), b.one_of([b.channels(), 8, 12, 16, 32])])


def _long(b):
    """Its sums are long enough to be split."""
    if b.chance():
        return b.feed([b.length(1, 5, 0.7), b.integer(1024, 1100)])
    return b.feed([b.length(1, 2, 0.7), b.integer(1, 6), b.integer(32, 37), b.integer(32, 37)])


def _anything(b):
    return b.feed(b.shuffled([b.channels(), *(b.length(1, 7, 0.4) for _ in range(b.integer(0, 4)))]))


_LONG = {}
_STARTS = (
    [(_picture, _PICTURE)] * 8 + [(_sequence, _SEQUENCE)] * 4 + [(_anything, _ANY)] * 3 + [(_long, _LONG)]
)


def _layer(*kinds, odds=1):
    def register(layer):
        for kind in kinds:
            kind[layer] = odds
        return layer

    return register


def _require(condition):
    if not condition:
        raise UnfitError


def _fixed(x, axis):
    _require(-x.rank <= axis < x.rank and isinstance(x.shape[axis], int))
    return x.shape[axis]


def _axis(b, x):
    return b.integer(-x.rank, x.rank - 1)


def _weights(b, *shape, terms):
    """A sum of so many products with them is about as large as its input."""
    _require(math.prod(shape) < 50_000)
    return b.noise(*shape, scale=terms**-0.5)


def _sides(x):
    _require(x.rank in (3, 4, 5))
    return x.rank - 2


def _windows(b, x):
    windows = [b.window(x.least(axis)) for axis in range(2, 2 + _sides(x))]
    return {
        "kernel_shape": [w.size for w in windows],
        "strides": [w.stride for w in windows],
        "dilations": [w.dilation for w in windows],
        "pads": [min(w.before, w.size - 1) for w in windows] + [min(w.after, w.size - 1) for w in windows],
    }


def _square(x, size, stride=1):
    sides = _sides(x)
    return {"kernel_shape": [size] * sides, "strides": [stride] * sides, "pads": [size // 2] * 2 * sides}


def _convolved(b, x, channels, window, group=1):
    shape = _fixed(x, 1) // group, *window["kernel_shape"]
    weights = _weights(b, channels, *shape, terms=math.prod(shape))
    return b.add("Conv", x, weights, *[b.noise(channels, scale=0.3)] * b.chance(0.8), group=group, **window)


def _finished(b, x):
    """With what usually follows a sum."""
    x = batch_norm(b, x) if b.chance(0.1) and x.rank > 2 and isinstance(x.shape[1], int) else x
    return b.one_of([lambda: x, lambda: b.add("Relu", x), lambda: activation(b, x)])()


@_layer(_PICTURE, odds=5)
def convolution(b, x):
    channels = _fixed(x, 1)
    group = b.one_of([1, 1, channels, b.one_of([n for n in range(1, channels + 1) if channels % n == 0])])
    outputs = b.channels() if group == 1 else group * b.one_of([1, 1, 2, 3])
    window = _windows(b, x)
    if b.chance(0.1):
        window |= {"pads": None, "dilations": None, "auto_pad": b.one_of(["SAME_UPPER", "SAME_LOWER"])}
        window["strides"] = list(map(min, window["strides"], window["kernel_shape"]))
    return _finished(b, _convolved(b, x, outputs, window, group))


@_layer(_PICTURE, odds=4)
def three_by_three(b, x):
    window = _square(x, 3)
    window["pads"] = b.one_of([window["pads"], [b.integer(0, 2) for _ in window["pads"]]])
    return _finished(b, _convolved(b, x, b.channels(), window))


@_layer(_PICTURE, odds=3)
def pointwise(b, x):
    return _finished(b, _convolved(b, x, b.channels(), _square(x, 1)))


@_layer(_PICTURE, odds=2)
def separable(b, x):
    channels = _fixed(x, 1)
    y = _finished(b, _convolved(b, x, channels, _square(x, b.one_of([3, 3, 5]), b.integer(1, 2)), channels))
    y = _convolved(b, y, channels, _square(x, 1))
    return b.add("Add", x, y) if y.shape == x.shape else y


@_layer(_PICTURE)
def transposed_convolution(b, x):
    channels, sides = _fixed(x, 1), _sides(x)
    group = b.one_of([1, 1, channels])
    sizes, strides = ([b.integer(1, most) for _ in range(sides)] for most in (4, 2))
    outputs = b.integer(1, 9) if group == 1 else 1
    weights = _weights(b, channels, outputs, *sizes, terms=channels // group * math.prod(sizes))
    return b.add(
        "ConvTranspose",
        *(x, weights, b.noise(outputs * group)),
        group=group,
        strides=strides,
        pads=[b.integer(0, size // 2) for size in sizes * 2],
        output_padding=[b.integer(0, stride - 1) for stride in strides],
    )


@_layer(_PICTURE, odds=3)
def pool(b, x):
    window = _windows(b, x) | {"dilations": None, "ceil_mode": int(b.chance(0.2))}
    sides = _sides(x)
    padded = (x.least(2 + n) + window["pads"][n] + window["pads"][sides + n] for n in range(sides))
    _require(all(length >= size for length, size in zip(padded, window["kernel_shape"], strict=True)))
    if b.chance():
        return b.add("MaxPool", x, **window)
    return b.add("AveragePool", x, count_include_pad=b.integer(0, 1), **window)


@_layer(_PICTURE, _LONG)
def global_pool(b, x):
    _sides(x)
    y = b.add(b.one_of(["GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"]), x)
    if b.chance():
        return dense(b, b.add("Flatten", y))
    gate = _convolved(b, y, _fixed(x, 1), _square(x, 1))
    return b.add("Mul", x, b.add(b.one_of(["Sigmoid", "HardSigmoid"]), gate))


@_layer(_PICTURE)
def batch_norm(b, x):
    scale, shift, mean, deviation = (b.noise(_fixed(x, 1)) for _ in range(4))
    return b.add("BatchNormalization", x, scale, shift, mean, deviation**2 + 0.5)


@_layer(_PICTURE, _LONG)
def instance_norm(b, x):
    _sides(x)
    return b.add("InstanceNormalization", x, b.noise(_fixed(x, 1)), b.noise(_fixed(x, 1)), epsilon=0.01)


@_layer(_PICTURE)
def resize(b, x):
    """Its scales are exact in binary, so that no coordinate's rounding is in doubt."""
    _require(x.rank == 4)
    scales = np.float32([1, 1, b.one_of([0.5, 1, 2, 2]), b.one_of([0.5, 1, 2, 2, 4])])
    _require(any(scale > 1 for scale in scales))
    mode, transform = b.one_of(["nearest", "linear"]), b.one_of(["half_pixel", "asymmetric"])
    _require(all(n * scale % 1 == 0 for axis, scale in zip(x.lengths, scales, strict=True) for n in axis))
    rounding = b.one_of(["floor", "round_prefer_floor"])
    return b.add(
        "Resize", x, None, scales, mode=mode, coordinate_transformation_mode=transform, nearest_mode=rounding
    )


@_layer(_PICTURE, odds=2)
def branches(b, x):
    parts = [
        lambda: _finished(b, _convolved(b, x, b.integer(1, 9), _square(x, b.one_of([1, 1, 3])))),
        lambda: b.add("MaxPool", x, **_square(x, 3)),
        lambda: x,
    ]
    return b.add("Concat", *(part() for part in b.shuffled(parts)[: b.integer(2, 3)]), axis=1)


@_layer(_PICTURE)
def shuffle(b, x):
    _require(x.rank == 4)
    if b.chance(0.3):
        return b.add("SpaceToDepth", x, blocksize=2)
    if _fixed(x, 1) % 4 == 0 and b.chance():
        return b.add("DepthToSpace", x, blocksize=2, mode=b.one_of(["DCR", "CRD"]))
    groups = b.one_of([2, 3])
    apart = b.add("Reshape", x, integers(0, groups, _fixed(x, 1) // groups, -1))
    return b.add("Reshape", b.add("Transpose", apart, perm=[0, 2, 1, 3]), b.add("Shape", x))


@_layer(_PICTURE)
def tokens(b, x):
    _sides(x)
    y = b.add("Transpose", b.add("Reshape", x, integers(0, 0, -1)), perm=[0, 2, 1])
    return b.one_of([norm, dense, softmax])(b, y)


def _projected(b, x, width):
    return b.add("MatMul", x, _weights(b, _fixed(x, -1), width, terms=_fixed(x, -1)))


@_layer(_SEQUENCE, _LONG, odds=4)
@_layer(_ANY, odds=2)
def dense(b, x):
    depth, width = _fixed(x, -1), b.one_of([b.channels(), b.channels(), x.shape[-1]])
    if x.rank == 2 and b.chance(0.7):
        weights, across = _weights(b, depth, width, terms=depth), b.integer(0, 1)
        factors = {"alpha": 0.5, "beta": 2.0} if b.chance(0.15) else {}
        y = b.add("Gemm", x, weights.T if across else weights, b.noise(width), transB=across, **factors)
    else:
        y = _projected(b, x, width)
        y = b.add("Add", *b.shuffled([y, b.noise(width)])) if b.chance(0.7) else y
    return _finished(b, y)


def _swapped(b, x):
    _require(x.rank > 1)
    return b.add("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


@_layer(_SEQUENCE, _ANY, _LONG)
def product(b, x):
    """Of two activations."""
    _require(x.rank > 1)
    columns = b.one_of([b.length(1, 20, 0.5), 16, 24, 48])
    other = b.one_of(
        [
            lambda: _swapped(b, b.one_of([y for y in b.results if y.shape == x.shape] or [x])),
            lambda: b.feed([*x.lengths[: b.one_of([0, -2])], x.lengths[-1], columns]),
            lambda: _swapped(b, b.feed([columns, x.lengths[-1]])),
        ]
    )()
    return b.add("Mul", b.add("MatMul", x, other), x.least(-1) ** -0.5)


@_layer(_SEQUENCE, odds=2)
def attention(b, x):
    _require(x.rank == 3)
    width = _fixed(x, -1)
    heads = b.one_of([n for n in (1, 2, 3, 4) if width % n == 0])
    memory = b.one_of([x, x, b.feed([x.lengths[0], b.length(1, 30, 0.8), width])])

    def by_head(source, order):
        source = _projected(b, source, width) if b.chance(0.3) else source
        return b.add("Transpose", b.add("Reshape", source, integers(0, 0, heads, -1)), perm=order)

    scores = b.add("MatMul", by_head(x, [0, 2, 1, 3]), by_head(memory, [0, 2, 3, 1]))
    scores = b.add("Div", scores, math.sqrt(width / heads))
    if b.chance(0.4):
        scores = b.add("Add", scores, b.feed([x.lengths[0], 1, 1, memory.lengths[1]]))
    mixed = b.add("MatMul", b.add("Softmax", scores), by_head(memory, [0, 2, 1, 3]))
    return b.add("Reshape", b.add("Transpose", mixed, perm=[0, 2, 1, 3]), integers(0, 0, width))


@_layer(_SEQUENCE, _LONG, odds=2)
@_layer(_ANY)
def norm(b, x):
    if b.chance():
        return b.add("LayerNormalization", x, b.noise(_fixed(x, -1)), b.noise(_fixed(x, -1)), epsilon=0.01)
    axes = integers(b.one_of([-1, -1, _axis(b, x)]))
    x = b.add("Sub", x, b.add("ReduceMean", x, axes)) if b.chance() else x
    variance = b.add("ReduceMean", b.add("Pow", x, 2.0) if b.chance() else b.add("Mul", x, x), axes)
    return b.add("Div", x, b.add("Sqrt", b.add("Add", variance, 0.01)))


@_layer(_SEQUENCE, _ANY, _LONG)
def softmax(b, x):
    axis = b.one_of([-1, _axis(b, x)])
    if b.chance(0.75):
        return b.add(b.one_of(["Softmax", "Softmax", "LogSoftmax"]), x, axis=axis)
    weights = b.add("Exp", b.add("Sub", x, b.add("ReduceMax", x, integers(axis))))
    return b.add("Div", weights, b.add("ReduceSum", weights, integers(axis)))


@_layer(_SEQUENCE)
def recurrence(b, x):
    _require(x.rank == 3 and max(x.lengths[0]) < 6)
    operator, gates = b.one_of([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction, count = b.one_of([("forward", 1), ("reverse", 1), ("forward", 1), ("bidirectional", 2)])
    size = b.integer(1, 9)
    weights = (_weights(b, count, gates * size, n, terms=n) for n in (_fixed(x, -1), size))
    return b.add(operator, x, *weights, hidden_size=size, direction=direction)


@_layer(_SEQUENCE)
def loop(b, x):
    width = _fixed(x, -1)
    body = helper.make_graph(
        [
            node("Identity", "going", "goes_on"),
            node("MatMul", "state matrix", "product"),
            node("Tanh", "product", "change"),
            node("Add", "state change", "next"),
        ],
        "body",
        [value_info("step", np.int64, []), value_info("going", bool, []), value_info("state", x.dtype, None)],
        [value_info("goes_on", bool, []), *(value_info(name, x.dtype, None) for name in ("next", "change"))],
        [numpy_helper.from_array(_weights(b, width, width, terms=width), "matrix")],
    )
    return b.one_of(b.add("Loop", np.int64(b.integer(1, 3)), np.True_, x, results=2, body=body))


@_layer(_ANY, odds=2)
def activation(b, x):
    plain = "Relu Sigmoid Tanh HardSwish HardSigmoid LeakyRelu Abs Neg Erf Gelu Elu Softplus Floor Sin"
    spelled = [
        lambda: b.add("Clip", x, b.one_of([0.0, -1.0, 0.25, None]), b.one_of([6.0, 1.5, None])),
        lambda: b.add("Mul", x, b.add("Sigmoid", x)),
        lambda: b.add("PRelu", x, _broadcast_constant(b, x)),
        lambda: b.add(b.one_of(["Sqrt", "Log", "Reciprocal"]), b.add("Add", b.add("Abs", x), 0.5)),
        lambda: b.add("Cast", b.add("Cast", b.add("Mul", x, 3.0), to=6), to=1),
    ]
    return b.one_of(spelled)() if b.chance(0.4) else b.add(b.one_of(plain.split()), x)


def _broadcast_constant(b, x):
    shape = [n if isinstance(n, int) and b.chance(0.4) else 1 for n in x.shape]
    return b.noise(*shape[b.integer(0, x.rank) * b.chance(0.3) :])


def _partner(b, x):
    """Something that broadcasts to `x`."""
    fitting = [
        y
        for y in b.results
        if y is not x and y.rank <= x.rank and all(n in (1, m) for n, m in zip(y.shape[::-1], x.shape[::-1]))  # noqa: B905
    ]
    if fitting and b.chance(0.7):
        return b.one_of(fitting)
    return b.feed([n if b.chance(0.7) else 1 for n in x.lengths]) if b.chance() else _broadcast_constant(b, x)


@_layer(_ANY, odds=4)
@_layer(_PICTURE, _SEQUENCE, odds=2)
def binary(b, x):
    operator = b.one_of(["Add", "Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Where"])
    operands = b.shuffled([x, _partner(b, x)])
    if operator == "Where":
        return b.add("Where", b.add(b.one_of(["Less", "Greater"]), x, _partner(b, x)), *operands)
    return b.add(operator, *operands)


@_layer(_ANY, odds=3)
def concatenation(b, x):
    axis = b.integer(0, x.rank - 1)

    def part():
        fitting = [y for y in b.results if y.rank == x.rank and _without(y, axis) == _without(x, axis)]
        if b.chance(0.25):
            return b.feed([b.length(1, 9, 0.5) if n == axis else each for n, each in enumerate(x.lengths)])
        return activation(b, x) if b.chance(0.3) else b.one_of(fitting or [x])

    return b.add("Concat", *b.shuffled([x, *(part() for _ in range(b.integer(1, 2)))]), axis=axis)


def _without(x, axis):
    return x.shape[:axis] + x.shape[axis + 1 :]


@_layer(_ANY)
def split(b, x):
    axis = _axis(b, x)
    _require(x.least(axis) > 1)
    first, second = b.add("Split", x, results=2, axis=axis, num_outputs=2)
    if first.shape == second.shape and b.chance():
        return b.add("Mul", first, b.add("Sigmoid", second))
    return b.add("Concat", second, activation(b, first), axis=axis)


@_layer(_ANY, odds=2)
def slicing(b, x):
    axes = b.shuffled(range(x.rank))[: b.integer(1, 2)]
    far = 2**62
    forms = [
        (1, far, 1),
        (0, -1, 1),
        (0, far, 2),
        (1, far, 3),
        (-3, far, 1),
        (1, 6, 1),
        (-1, -far, -1),
        (-2, 0, -2),
    ]
    starts, ends, steps = zip(*(b.one_of(forms) for _ in axes), strict=True)
    return b.add("Slice", x, *(integers(*part) for part in (starts, ends, axes, steps)))


@_layer(_ANY, odds=2)
@_layer(_PICTURE)
def pad(b, x):
    mode = b.one_of(["constant", "constant", "constant", "reflect", "edge"])
    axes = b.shuffled(range(x.rank))[: b.integer(1, 2)] if b.chance() else range(x.rank)[-2:]
    most = [(min(x.least(n) - 1, 2) if mode == "reflect" else 2) * (n in axes) for n in range(x.rank)]
    pads = integers(*(b.integer(0, n) for n in most * 2))
    return b.add("Pad", x, pads, b.one_of([None, None, -0.7]), mode=mode)


@_layer(_ANY, odds=3)
def transpose(b, x):
    return b.add("Transpose", x, perm=b.shuffled(range(x.rank)))


@_layer(_ANY, odds=3)
def reshape(b, x):
    kept = b.integer(0, x.rank - 1)
    sizes = [math.prod(array.shape[kept:]) for array in x.arrays]
    factors = b.factors(math.gcd(*sizes))[: 4 - kept]
    factors[b.integer(0, len(factors) - 1) if factors else 0 :] = [-1]
    return b.add("Reshape", x, integers(*[0] * kept, *b.shuffled(factors)))


@_layer(_ANY)
def repeat(b, x):
    if x.rank < 5 and b.chance():
        axis = b.integer(0, x.rank)
        shape = integers(*(b.integer(2, 3) if n == axis else 1 for n in range(x.rank + 1)))
        return b.add("Expand", b.add("Unsqueeze", x, integers(axis)), shape)
    return b.add("Tile", x, integers(*(b.one_of([1, 1, 2, 3]) for _ in range(x.rank))))


@_layer(_ANY)
def gather(b, x):
    axis = _axis(b, x)

    def positions(*shape):
        return np.asarray(b.random.integers(-x.least(axis), x.least(axis), shape))

    if b.chance(0.4):
        return b.add("Gather", x, b.feed([b.length(1, 9, 0.5)], positions), axis=axis)
    return b.add("Gather", x, positions(*b.one_of([[], [b.integer(1, 11)], [2, 3]])), axis=axis)


@_layer(_ANY, _LONG, odds=3)
def reduction(b, x):
    kind = b.one_of(["Mean", "Mean", "Sum", "Max", "Min", "L2", "SumSquare"])
    axes = b.one_of([b.shuffled(range(x.rank))[: b.integer(1, 3)], range(x.rank)[-b.integer(1, 2) :]])
    keeps = b.chance(0.6)
    y = b.add(f"Reduce{kind}", x, integers(*axes), keepdims=int(keeps))
    return b.add("Sub", x, y) if keeps and b.chance(0.3) else y


@_layer(_ANY)
def ordering(b, x):
    axis = _axis(b, x)
    _require(max(x.lengths[axis]) < 100)
    return b.one_of(
        [
            lambda: b.add("CumSum", x, np.int64(axis), reverse=b.integer(0, 1), exclusive=b.integer(0, 1)),
            lambda: b.add("TopK", x, integers(b.integer(1, x.least(axis))), results=2, axis=axis)[0],
            lambda: b.add("Cast", b.add("ArgMax", x, axis=axis), to=1),
        ]
    )()
