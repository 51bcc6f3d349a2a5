"""An LSTM with quantised weights."""

from collections.abc import Callable, Sequence

from togi.ops.microsoft.domain import BYTE, POSITION, REAL, microsoft, standard
from togi.ops.microsoft.quantized_products import Quantized, dequantized_product
from togi.ops.node import Node
from togi.ops.recurrences import LSTM_ACTIVATIONS, LSTM_GATES, lstm_layer
from togi.ops.recurrent_layers import Products, joined, layers_of
from togi.ops.shapes import require_rank, require_shape
from togi.tensor import Expr, Extent, Tensor, compute

# The position of the scale of the weights at each position. The zero point follows it.
_SCALES = {1: 8, 2: 10}


class _QuantizedProducts(Products):
    """The weights are [directions, depth, columns]. The other factor is quantised anew for each product."""

    def shape(self, weights: Tensor) -> tuple[Extent, ...]:
        require_rank(weights, 3)
        directions, depth, columns = weights.shape
        return directions, columns, depth

    def product(self, node: Node, x: Tensor, weights: int, direction: int) -> Callable[..., Expr]:
        codes, scale, zero_point = map(node.input, (weights, _SCALES[weights], _SCALES[weights] + 1))
        for parameter in (scale, zero_point):
            require_shape(parameter, codes.shape[::2] if parameter.rank == 2 else codes.shape[:1])

        def own(tensor: Tensor) -> Tensor:
            return compute(tensor.shape[1:], lambda *at: tensor[(direction, *at)])

        left = Quantized(*standard(node, "DynamicQuantizeLinear", x))
        result = dequantized_product(node, left, Quantized(own(codes), own(scale), own(zero_point)))
        return lambda *at: result[at]


@microsoft(
    "DynamicQuantizeLSTM",
    [REAL, BYTE, BYTE, REAL, POSITION, REAL, REAL, REAL, REAL, BYTE, REAL, BYTE],
    [
        "activation_alpha",
        "activation_beta",
        "activations",
        "clip",
        "direction",
        "hidden_size",
        "input_forget",
    ],
)
def dynamic_quantize_lstm(node: Node) -> Sequence[Tensor]:
    layers = layers_of(node, LSTM_GATES, LSTM_ACTIVATIONS, _QuantizedProducts())
    return joined(node, [lstm_layer(layer) for layer in layers])
