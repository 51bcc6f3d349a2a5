"""Convolutions, pools and normalisations, in both orders and with every spelling of their windows."""

import numpy as np

from support.caffe2_cases.table import case, given, normal, uniform, whole
from support.caffe2_nets import op

WINDOWS = {
    "plain": {"kernel": 3},
    "padded": {"kernel": 3, "pad": 1, "stride": 2},
    "by sides": {
        "kernel_h": 3,
        "kernel_w": 2,
        "stride_h": 1,
        "stride_w": 2,
        "pad_t": 2,
        "pad_l": 0,
        "pad_b": 1,
        "pad_r": 1,
    },
    "by lists": {"kernels": [2, 3], "strides": [2, 1], "pads": [1, 0, 0, 2]},
    "valid": {"kernel": 3, "stride": 2, "legacy_pad": 1},
    "same": {"kernel": 3, "stride": 2, "legacy_pad": 2},
}
CAFFE_WINDOWS = {
    "Caffe": {"kernel": 3, "stride": 2, "pad": 0, "legacy_pad": 3},
    "Caffe padded": {"kernel": 3, "stride": 2, "pad": 1, "legacy_pad": 3},
    "Caffe drops": {"kernel": 2, "stride": 2, "pad": 1, "legacy_pad": 3},
    "Caffe stride 3": {"kernel": 3, "stride": 3, "pad": 2, "legacy_pad": 3},
    "global": {"global_pooling": 1},
}


def kernel_of(window):
    return window.get("kernels") or [window.get("kernel") or window[f"kernel_{side}"] for side in "hw"]


for order in ("NCHW", "NHWC"):

    def laid_out(first, channels, *sides, order=order):
        return normal(first, *sides, channels) if order == "NHWC" else normal(first, channels, *sides)

    def layer(name, kind, x, weights=None, order=order, **arguments):
        blobs = " ".join(["x", *(weights or ())])
        case(f"{kind} {name} {order}", op(kind, blobs, order=order, **arguments), x=x, weights=weights)

    X = laid_out(1, 4, 6, 5)
    for name, window in WINDOWS.items():
        layer(name, "Conv", X, {"w": laid_out(2, 4, *kernel_of(window)), "b": normal(2)}, **window)
    for name, window in {**WINDOWS, **CAFFE_WINDOWS}.items():
        for kind in ("MaxPool", "AveragePool"):
            layer(name, kind, laid_out(1, 2, 6, 5), **window)
    layer("counting", "AveragePool", X, kernel=3, stride=2, pad=1, count_include_pad=1)
    layer("grouped", "Conv", X, {"w": laid_out(4, 2, 2, 2)}, kernel=2, group=2, dilation=2)
    for sides in ((5,), (3, 4), (3, 2, 4)):
        kernels, suffix = [2] * len(sides), f"{len(sides)}D"
        layer("", f"Conv{suffix}", laid_out(1, 2, *sides), {"w": laid_out(2, 2, *kernels)}, kernels=kernels)
        for kind in ("MaxPool", "AveragePool"):
            layer("", f"{kind}{suffix}", laid_out(1, 2, *sides), kernels=kernels)

    SMALL, UP = laid_out(2, 4, 2, 3), {"w": laid_out(4, 2, 3, 3), "b": normal(2)}
    layer("plain", "ConvTranspose", SMALL, UP, kernel=3, stride=2)
    layer("adjusted", "ConvTranspose", SMALL, UP, kernel=3, stride=2, pads=[1, 0, 0, 1], adjs=[1, 0])
    layer("grouped", "ConvTranspose", SMALL, {"w": laid_out(4, 1, 2, 2)}, kernel=2, group=2)
    layer("same", "ConvTranspose", SMALL, UP, kernel=3, stride=2, legacy_pad=2)

    PAIR = {"w": normal(4), "b": normal(4)}
    layer(
        "", "SpatialBN", SMALL, {**PAIR, "mean": normal(4), "variance": uniform(4)}, is_test=1, epsilon=0.01
    )
    layer("", "InstanceNorm", SMALL, PAIR)
    layer("", "AffineChannel", SMALL, PAIR)
    layer("", "GroupNorm", SMALL, PAIR, group=2, is_test=1)
    layer("", "LRN", SMALL, size=3, alpha=0.5, beta=0.75, bias=2.0)
    layer("", "PRelu", SMALL, {"w": normal(4)})
    layer("shared", "PRelu", SMALL, {"w": normal(1)})
    layer("", "ChannelShuffle", laid_out(2, 6, 1, 2), group=2)
    layer("", "ResizeNearest", SMALL, height_scale=2.0, width_scale=1.5)
    for mode in ("constant", "reflect", "edge"):
        layer(mode, "PadImage", SMALL, mode=mode, value=2.0, pad_t=1, pad_l=2, pad_b=0, pad_r=1)

case("UpsampleBilinear", op("UpsampleBilinear", height_scale=2.0, width_scale=1.5), x=normal(1, 2, 3, 4))
case(
    "ResizeNearest by a blob",
    op("ResizeNearest", "x s"),
    x=normal(1, 1, 3, 4),
    weights={"s": given([2, 0.5])},
)
case(
    "ConvRelu",
    op("ConvRelu", "x w", kernel=1),
    x=normal(1, 3, 2, 2),
    weights={"w": normal(2, 3, 1, 1)},
    expected=lambda x, w: [np.maximum(np.einsum("nchw,mc->nmhw", x, w[..., 0, 0]), 0)],
)

MEAN = {"mean": given([103.9, 116.8, 123.7])}
case(
    "stylizer in",
    op("PackedInt8BGRANHWCToNCHWCStylizerPreprocess", "x mean", noise_std=0.0),
    x=whole(2, 2, 3, 4, high=256, dtype=np.uint8),
    weights=MEAN,
)
case(
    "stylizer out",
    op("BRGNCHWCToPackedInt8BGRAStylizerDeprocess", "x mean"),
    x=normal(2, 3, 2, 3, scale=150),
    weights=MEAN,
)
