"""Convolutions, in any number of dimensions."""

import math
from collections.abc import Sequence

from togi.ops.node import Node, require
from togi.ops.patterns import Finish, reshaped
from togi.ops.registry import operator
from togi.ops.shapes import checked_shape, numbers, same_shape
from togi.ops.window import Window, sliding_windows, transposed_windows
from togi.specs import DType
from togi.tensor import Expr, Index, Tensor, Within, cast, compute, guarded, padded, sum_over
from togi.tensor.extent import agree


@operator("Conv")
def conv(node: Node) -> Tensor:
    x, weights, _ = checked_operands(node)
    bias = _bias(node, int(weights.shape[0]))

    def finish(total: Expr, at: Sequence[Index]) -> Expr:
        return total if bias is None else total + bias[at[1]]

    return convolution(node, x, 0, weights, x.dtype, finish)


def convolution(node: Node, x: Tensor, fill: int, weights: Tensor, dtype: DType, finish: Finish) -> Tensor:
    """Sums in `dtype`, with `fill` in the padding. `finish` is told [image, output, *stops]."""
    outputs, channels_per_group, *kernel = numbers(weights.shape)
    groups = node.integer("group", 1)
    require(agree(x.shape[1], channels_per_group * groups), _mismatch(x, weights, groups))
    windows = sliding_windows(node, x.shape[2:], kernel)

    def element(image: Index, output: Index, *stops: Index) -> Expr:
        first_channel = output // (outputs // groups) * channels_per_group

        def product(*along: Index) -> Expr:
            *taps, channel = along
            source = (image, first_channel + channel, *map(Window.position, windows, stops, taps))
            return cast(padded(x, source, fill), dtype) * cast(weights[(output, channel, *taps)], dtype)

        return finish(sum_over([*kernel, channels_per_group], product), (image, output, *stops))

    return compute((x.shape[0], outputs, *(window.count for window in windows)), element)


@operator("ConvTranspose")
def conv_transpose(node: Node) -> Tensor:
    windows, filters = filters_by_phase(node, node.input(1))
    bias = _bias(node, int(filters.shape[0]))

    def finish(total: Expr, at: Sequence[Index]) -> Expr:
        return total if bias is None else total + bias[at[0]]

    return convolution_by_phase(node.input(0), 0, filters, windows, filters.dtype, finish)


def convolution_by_phase(
    x: Tensor, fill: int, filters: Tensor, windows: Sequence[Window], dtype: DType, finish: Finish
) -> Tensor:
    """One plain convolution for each phase of the stride, interleaved. `finish` is told [output, *phases].

    Along a dimension, the output at `cell * stride + phase` receives the input at `cell - tap` through the
    weight at `tap * stride + phase`. So the indices stay affine, and no inserted zero is multiplied.
    """
    (outputs, channels_per_group), rank = numbers(filters.shape[:2]), len(windows)
    outputs_per_group = outputs * channels_per_group // int(x.shape[1])

    def element(image: Index, output: Index, *at: Index) -> Expr:
        cells, phases = at[:rank], at[rank:]
        first_channel = output // outputs_per_group * channels_per_group

        def product(*along: Index) -> Expr:
            *taps, channel = along
            stops = [c + w.pad_before // w.stride - t for c, w, t in zip(cells, windows, taps, strict=True)]
            value = padded(x, (image, first_channel + channel, *stops), fill)
            return cast(value, dtype) * cast(filters[(output, channel, *taps, *phases)], dtype)

        return finish(sum_over([*filters.shape[2:-rank], channels_per_group], product), (output, *phases))

    strides = [window.stride for window in windows]
    cell_counts = [-(-(w.pad_before % w.stride + w.extent) // w.stride) for w in windows]
    by_phase = compute((x.shape[0], outputs, *cell_counts, *strides), element)

    def interleaved(image: Index, output: Index, *at: Index) -> Expr:
        shifted = [index + w.pad_before % w.stride for index, w in zip(at, windows, strict=True)]
        cells, phases = map(Index.__floordiv__, shifted, strides), map(Index.__mod__, shifted, strides)
        return by_phase[(image, output, *cells, *phases)]

    return compute((x.shape[0], outputs, *(window.extent for window in windows)), interleaved)


@operator("Col2Im")
def col2im(node: Node) -> Tensor:
    """Each element sums the taps that lie on it, of all windows."""
    x, extents, kernel = node.input(0), checked_shape(node.known_extents(1)), node.known_integers(2)
    windows = sliding_windows(node, extents, kernel)
    counts, size = [window.count for window in windows], math.prod(kernel)
    require(
        x.rank == 3 and same_shape((x.shape[1] % size, x.shape[2]), (0, math.prod(counts))),
        f"columns of {list(x.shape)} do not suit {counts} blocks of {list(kernel)}",
    )
    blocks = reshaped(x, (x.shape[0], x.shape[1] // size, *kernel, *counts))

    def element(image: Index, channel: Index, *at: Index) -> Expr:
        def term(*taps: Index) -> Expr:
            starts = [i - w.position(Index(), tap) for i, w, tap in zip(at, windows, taps, strict=True)]
            stops = [start // w.stride for start, w in zip(starts, windows, strict=True)]
            aligned = [Within(start % w.stride, 1) for start, w in zip(starts, windows, strict=True)]
            return guarded(
                [*aligned, *map(Within, stops, counts)], blocks[(image, channel, *taps, *stops)], 0
            )

        return sum_over(kernel, term)

    return compute((*blocks.shape[:2], *extents), element)


def filters_by_phase(node: Node, weights: Tensor) -> tuple[list[Window], Tensor]:
    """A ConvTranspose's windows, and its weights as [output, channel of its group, *taps, *phases].

    They are zero where a phase has no tap.
    """
    x, _, groups = checked_operands(node)
    require(agree(x.shape[1], weights.shape[0]), _mismatch(x, weights, groups))
    windows = transposed_windows(node, x.shape[2:], numbers(weights.shape[2:]))
    channels_per_group, outputs_per_group, rank = weights.shape[0] // groups, weights.shape[1], len(windows)

    def element(output: Index, channel: Index, *at: Index) -> Expr:
        conditions, source = [], []
        for window, tap, phase in zip(windows, at[:rank], at[rank:], strict=True):
            offset = tap * window.stride + phase
            source.append(offset // window.dilation)
            conditions += [Within(offset % window.dilation, 1), Within(source[-1], window.size)]
        first_channel = output // outputs_per_group * channels_per_group
        return guarded(conditions, weights[(first_channel + channel, output % outputs_per_group, *source)], 0)

    taps = [(window.size - 1) * window.dilation // window.stride + 1 for window in windows]
    strides = [window.stride for window in windows]
    return windows, compute((outputs_per_group * groups, channels_per_group, *taps, *strides), element)


def checked_operands(node: Node) -> tuple[Tensor, Tensor, int]:
    x, weights, groups = node.input(0), node.input(1), node.integer("group", 1)
    shape = numbers(weights.shape)
    fits = x.rank == weights.rank >= 3 and 0 not in shape and groups > 0 and shape[0] % groups == 0
    require(fits, _mismatch(x, weights, groups))
    kernel = shape[2:]
    require(
        node.integers("kernel_shape", kernel) == kernel, f"kernel_shape is not the weights' {list(kernel)}"
    )
    return x, weights, groups


def _bias(node: Node, outputs: int) -> Tensor | None:
    if (bias := node.optional(2)) is not None:
        require(
            same_shape(bias.shape, [outputs]),
            f"a bias of {list(bias.shape)} does not suit {outputs} channels",
        )
    return bias


def _mismatch(x: Tensor, weights: Tensor, groups: int) -> str:
    return f"weights of {list(weights.shape)} with group={groups} do not suit an input of {list(x.shape)}"
