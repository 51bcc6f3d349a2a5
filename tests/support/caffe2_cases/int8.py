"""Int8 operators between Int8Quantize and Int8Dequantize. Rounding may differ by one step."""

import numpy as np

from support.caffe2_cases.table import case, codes, given, normal, sums
from support.caffe2_nets import op

SCALE, X = 0.02, normal(2, 4, 5, 4)
SAME = {"Y_scale": SCALE, "Y_zero_point": 120}
WIDER = {"Y_scale": 0.05, "Y_zero_point": 100}


def group(kind, name="", blobs="qx", outputs="qy", weights=None, x=X, **arguments):
    two = "qz" in blobs.split()
    case(
        f"Int8{kind} {name}".strip(),
        op("Int8Quantize", "x", "qx", **SAME),
        *[op("Int8Quantize", "z", "qz", **SAME)] * two,
        op(f"Int8{kind}", blobs, outputs, **arguments),
        op("Int8Dequantize", "qy"),
        weights=weights,
        tolerance=arguments["Y_scale"] * 1.01,
        x=x,
        **({"z": x} if two else {}),
    )


def layer(*shape, outputs):
    return {"w": codes(*shape, scale=0.002, zero_point=131), "b": sums(outputs, SCALE * 0.002)}


for kind in ("Conv", "ConvRelu"):
    group(kind, "", "qx w b", weights=layer(3, 3, 3, 4, outputs=3), kernel=3, pad=1, order="NHWC", **WIDER)
group(
    "Conv",
    "depthwise",
    "qx w b",
    weights=layer(4, 3, 3, 1, outputs=4),
    kernel=3,
    group=4,
    stride=2,
    order="NHWC",
    **WIDER,
)
group(
    "ConvTranspose",
    "",
    "qx w b",
    weights=layer(4, 2, 2, 3, outputs=3),
    kernel=2,
    stride=2,
    order="NHWC",
    **WIDER,
)
group("FC", "", "qx w b", weights=layer(3, 80, outputs=3), **WIDER)
group("FCRelu", "", "qx w b", weights=layer(3, 80, outputs=3), engine="DNNLOWP", **WIDER)
for kind in ("Add", "AddRelu", "Sum", "SumRelu"):
    group(kind, "", "qx qz", **WIDER)
for kind in ("AveragePool", "AveragePoolRelu"):
    group(kind, kernel=2, stride=2, order="NHWC", **WIDER)
group("AveragePool", "padded", kernel=3, pad=1, order="NHWC", **WIDER)
group("AveragePool", "global", global_pooling=1, order="NHWC", **WIDER)
for kind in ("MaxPool", "MaxPoolRelu"):
    group(kind, kernel=2, pad=1, order="NHWC", **SAME)
group("Relu", **SAME)
group("LeakyRelu", alpha=0.2, **SAME)
group("Sigmoid", Y_scale=1 / 256, Y_zero_point=0)
group("Softmax", x=normal(3, 7), Y_scale=1 / 256, Y_zero_point=0)
group("Concat", "", "qx qz", **SAME)
group("Concat", "by order", "qx qz", order="NHWC", **SAME)
group("Flatten", **SAME)
group("Reshape", outputs="qy old", shape=[-1, 10], **SAME)
group("Transpose", axes=[0, 3, 1, 2], **SAME)
group("Slice", starts=[0, 1, 0, 0], ends=[-1, 3, -1, -1], **SAME)
group("ChannelShuffle", group=2, kernel=1, order="NHWC", **SAME)
group("ResizeNearest", height_scale=2.0, width_scale=2.0, **SAME)
group(
    "RoIAlign",
    "",
    "qx r",
    weights={"r": given([[1, 0.5, 0, 3, 2.5]])},
    pooled_h=2,
    pooled_w=2,
    sampling_ratio=2,
    **WIDER,
)
case(
    "Int8Quantize",
    op("Int8Quantize", "x", "q", Y_scale=0.5, Y_zero_point=3),
    op("Int8Dequantize", "q"),
    x=given(np.arange(-12, 12) / 4),
)
