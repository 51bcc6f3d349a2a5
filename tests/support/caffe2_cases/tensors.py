"""Element-wise operators, products, reductions, movement, fills and branches."""

import numpy as np

from support.caffe2_cases.table import case, given, normal, uniform, whole
from support.caffe2_nets import net, op

X = normal(2, 3, 2, 4)
BOOLEANS = whole(2, 4, high=2, dtype=bool)

for kind in (
    *("Abs", "Atan", "Ceil", "Cos", "Cosh", "Cube", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid"),
    *("LeakyRelu", "Negative", "Relu"),
):
    case(kind, op(kind), x=normal(2, 5))
for kind in (
    *("Selu", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqr", "Swish", "Tanh"),
    *("ThresholdedRelu",),
):
    case(kind, op(kind), x=normal(2, 5, scale=2))
for kind in (
    *("Acos", "Asin", "Log", "Logit", "Reciprocal", "Rsqrt", "Sqrt", "Tan", "Alias", "Copy"),
    *("EnsureCPUOutput",),
):
    case(kind, op(kind), x=uniform(2, 5))
for kind in ("CopyCPUToGPU", "CopyGPUToCPU"):
    case(kind, op(kind), x=X, expected=lambda x: [x])
case("StopGradient", op("Relu"), op("StopGradient", "y", "y"), x=X)
case("Log1p", op("Log1p"), x=given([0, 1e-9, -3e-6, 0.5, -0.9, 1e9]))
case("Logit clipped", op("Logit", eps=0.25), x=given([0, 0.1, 0.5, 1]))
case("Gelu fast", op("Gelu", fast_gelu=1), x=X)
case("Elu alpha", op("Elu", alpha=0.3), x=X)
case("Clip", op("Clip", min=-0.5, max=0.25), x=X)
case("Clip open", op("Clip", max=0.25), x=X)
case("ReluN", op("ReluN", n=0.5), x=X)
case("Scale", op("Scale", scale=2.5), x=X)
case("IsNaN", op("IsNaN"), x=given([1, np.nan]))
case("ReplaceNaN", op("ReplaceNaN", value=3.0), x=given([1, np.nan, np.inf]))
case("Pow", op("Pow", exponent=1.5), x=uniform(2, 3))
case("Pow of two", op("Pow", "x z"), x=uniform(2, 3), z=normal(2, 3))
case("Mod", op("Mod", divisor=3), x=whole(9, low=-7, high=7))
case("Mod floored", op("Mod", divisor=-3, sign_follow_divisor=1), x=whole(9, low=-7, high=7))
case("Cast", op("Cast", to=2), x=normal(6, scale=9))
case("Cast by name", op("Cast", to="int64"), x=normal(6, scale=9))
case("halves", op("FloatToHalf", "x", "h"), op("HalfToFloat", "h"), x=X)
case("Dropout", op("Dropout", "x", "y mask", is_test=1, ratio=0.5), x=X, outputs="y")
case("Bucketize", op("Bucketize", boundaries=[0.5, 2.5]), x=given([[0, 0.5, 1], [2.5, 3, -1]]))
case("BatchBoxCox", op("BatchBoxCox", "x p s"), x=uniform(2, 3), p=given([0, 0.5, 2]), s=given([0, 1, -2]))
case("Not", op("Not"), x=BOOLEANS)
case("Where", op("Where", "c x z"), c=BOOLEANS, x=normal(2, 4), z=normal(2, 4))
case("Where by rows", op("Where", "c x z", broadcast_on_rows=1), c=given([0, 1], bool), x=X, z=X)

for kind in ("And", "Or", "Xor"):
    case(kind, op(kind, "x z"), x=BOOLEANS, z=BOOLEANS)
for kind in ("EQ", "NE", "LT", "LE", "GT", "GE"):
    case(kind, op(kind, "x z"), x=whole(3, 4), z=whole(3, 4))
for kind in ("Add", "Sub", "Mul", "Div"):
    case(kind, op(kind, "x z", broadcast=1, axis=1), x=normal(2, 3, 3, 3), weights={"z": uniform(3)})
for kind in ("Max", "Mean", "Min", "Sum"):
    case(kind, op(kind, "x z w"), x=X, z=X, w=X)
case("SumRelu", op("SumRelu", "x z"), x=X, z=X, expected=lambda x, z: [np.maximum(x + z, 0)])
case("WeightedSum", op("WeightedSum", "x a z b"), x=X, z=X, weights={"a": normal(1), "b": normal(1)})
case("broadcast at the end", op("Add", "x z", broadcast=1), x=X, z=normal(2, 4))
case("broadcast of an input", op("Add", "x z", broadcast=1, axis=1), x=X, z=normal(3, 2))
case("broadcast from 0", op("Mul", "x z", broadcast=1, axis=0), x=X, z=normal(2))
case("broadcast by letter", op("Mul", "x z", broadcast=1, axis_str="C"), x=X, z=normal(3))
case("broadcast of one", op("Mul", "x z", broadcast=1), x=normal(3), weights={"z": normal(1, 1)})
case("broadcast as NumPy", op("Sub", "x z"), x=normal(3, 1), z=normal(2, 1, 4))

case("FC", op("FC", "x w b"), x=X, weights={"w": normal(5, 24), "b": normal(5)})
case("FC axes", op("FC", "x w b", axis=2, axis_w=2), x=X, weights={"w": normal(3, 2, 2, 4), "b": normal(6)})
case("FC last axis", op("FC", "x w b", axis=-1), x=X, weights={"w": normal(5, 4), "b": normal(5)})
case("FCTransposed", op("FCTransposed", "x w b"), x=X, weights={"w": normal(24, 5), "b": normal(5)})
case(
    "FbFCPacked",
    op("GivenTensorFp16Fill", "", "w", shape=[2, 2], values=[1.0, 0.1, 3.0, 4.0]),
    op("FbFCPacked", "x w b"),
    x=normal(3, 2),
    weights={"b": normal(2)},
    expected=lambda x, b: [x @ np.float16([[1, 0.1], [3, 4]]).T + b],
)
case("MatMul", op("MatMul", "x z", trans_a=1, trans_b=1), x=normal(4, 2), z=normal(3, 4))
case("MatMul axes", op("MatMul", "x z", axis_a=2), x=X, z=normal(8, 3))
case("BatchMatMul", op("BatchMatMul", "x z", trans_b=1), x=X, z=normal(2, 3, 5, 4))
case("BatchMatMul spread", op("BatchMatMul", "x z", trans_a=1, broadcast=1), x=X, z=normal(2, 5))
case("DotProduct", op("DotProduct", "x z"), x=normal(3, 4), z=normal(3, 4))
case("DotProduct of vectors", op("DotProduct", "x z"), x=normal(3), z=normal(3))
case(
    "ElementwiseLinear",
    op("ElementwiseLinear", "x w b", axis=2),
    x=X,
    weights={"w": normal(8), "b": normal(8)},
)

case("Softmax", op("Softmax"), x=X)
case("Softmax axis", op("Softmax", axis=2), x=X)
case("Softmax last", op("Softmax", axis=-1), x=X)
case("Softmax of a column", op("Softmax"), x=normal(2, 5, 1, 1))
case("LayerNorm", op("LayerNorm", "x", "y mean deviation", axis=2, epsilon=0.05), x=X)
AFFINE = {"w": normal(2, 4), "b": normal(2, 4)}
case(
    "LayerNorm affine", op("LayerNorm", "x w b", "y m d", axis=-2, elementwise_affine=1), x=X, weights=AFFINE
)
case("RMSNorm", op("RMSNorm", "x w b", "y factor", axis=2, eps=0.1), x=X, weights=AFFINE)
case("Normalize", op("Normalize", axis=1), x=X)

for kind in ("L1", "L2", "Max", "Mean", "Min", "Sum"):
    case(f"Reduce{kind}", op(f"Reduce{kind}", axes=[1, 3], keepdims=kind == "Max"), x=X)
for kind in ("FrontMax", "FrontMean", "FrontSum", "BackMax", "BackMean", "BackSum"):
    case(f"Reduce{kind}", op(f"Reduce{kind}", num_reduce_dim=1 + kind.endswith("Sum")), x=X)
case("ReduceSum of all", op("ReduceSum"), x=X)
case("SumElements", op("SumElements", average=1), x=X)
case("LpNorm", op("LpNorm"), x=X)
case("LpNorm 1", op("LpNorm", p=1, average=1), x=X)
case("ArgMax", op("ArgMax"), x=X)
case("ArgMin", op("ArgMin", axis=1, keepdims=0), x=X)
case("TopK", op("TopK", "x", "y places", k=2), x=X)

case("Concat", op("Concat", "x z", "y sizes"), x=X, z=normal(2, 1, 2, 4))
case("Concat NHWC", op("Concat", "x z", "y sizes", order="NHWC"), x=X, z=normal(2, 3, 2, 1))
case("Concat stacks", op("Concat", "x z", "y sizes", axis=4, add_axis=1), x=X, z=X)
case("Split", op("Split", "x", "a b", split=[1, 2]), x=X)
case("Split equally", op("Split", "x", "a b", order="NHWC"), x=X)
case("Split unstacks", op("Split", "x", "a b c", axis=1, add_axis=1), x=X)
case("Split as joined", op("Concat", "x z", "y sizes"), op("Split", "y sizes", "a b", axis=1), x=X, z=X)
case("Reshape", op("Reshape", "x", "y old", shape=[0, -1, 2]), x=X)
case("Reshape back", op("Reshape", "x", "f old", shape=[-1]), op("Reshape", "f old", "y _"), x=X, outputs="y")
case("ResizeLike", op("ResizeLike", "x z"), x=X, z=normal(6, 8))
case("Flatten", op("Flatten", axis=2), x=X)
case("Transpose", op("Transpose", axes=[0, 3, 1, 2]), x=X)
for kind in ("FlattenToVec", "NCHW2NHWC", "NHWC2NCHW", "Shape", "Size", "IsEmpty"):
    case(kind, op(kind), x=X)
case("Transpose reverses", op("Transpose"), x=X)
case("Shape axes", op("Shape", axes=[3, 1]), x=X)
case("Squeeze", op("Squeeze", dims=[2, 0]), x=normal(1, 3, 1))
case("ExpandDims", op("ExpandDims", dims=[0, 3]), x=normal(2, 3))
case("Slice", op("Slice", starts=[0, 0, 0, 1], ends=[-1, -1, -1, -2]), x=X)
case(
    "Slice by blobs",
    op("Slice", "x a b"),
    x=normal(5),
    weights={"a": given([-4], "i4"), "b": given([-1], "i4")},
)
case("Gather", op("Gather", "x i"), x=normal(4, 3), i=whole(2, 2))
case("BatchGather", op("BatchGather", "x i"), x=normal(2, 4, 3), i=whole(3, dtype=np.int64))
case("Tile", op("Tile", tiles=3, axis=1), x=normal(2, 2, 2))
case("Tile last", op("Tile", tiles=2, axis=-1), x=normal(2, 3))

case("ConstantFill", op("ConstantFill", value=2.0, extra_shape=[2]), x=normal(2, 3))
case(
    "ConstantFill by shape",
    op("Shape", "x", "s"),
    op("ConstantFill", "s", input_as_shape=1, value=3, dtype=2),
    x=X,
)
case("Range", op("Size", "x", "n"), op("Range", "n"), x=normal(2, 3))
for dtype in ("bool", "int16", "int32", "int64", "float64", "uint8"):
    case(f"given {dtype}", op("Copy", "w"), weights={"w": whole(2, 3, dtype=dtype)})

for name, condition in (("If", True), ("If not", False)):
    case(
        name,
        op("Relu", "x", "kept"),
        op("Sqr", "x", "y"),
        op(
            "If", "c", "y kept", then_net=net(op("Tanh", "y", "y")), else_net=net(op("Add", "kept x", "kept"))
        ),
        x=X,
        c=given(condition, bool),
    )
case("If alone", op("Sqr"), op("If", "c", "y", then_net=net(op("Tanh"))), x=X, c=given(False, bool))
