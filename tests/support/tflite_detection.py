"""Writes TFLite files of one TFLite_Detection_PostProcess."""

import numpy as np
from flatbuffers import flexbuffers

from support.tflite_files import Input, one_operator, pack, schema

ANCHORS, CLASSES = 150, 5
OPTIONS = {
    "num_classes": CLASSES,
    "max_detections": 12,
    "max_classes_per_detection": 1,
    "nms_score_threshold": 0.5,
    "nms_iou_threshold": 0.3,
    **{"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0},
}


def detector(dtype=np.float32, columns=CLASSES + 1, encoding=4, **options):
    """A file and its feeds. Quantised scores take few values, so that many tie."""
    rng = np.random.default_rng(0)
    shapes = (1, ANCHORS, encoding), (1, ANCHORS, columns), (ANCHORS, 4)
    if dtype == np.float32:
        encodings, scores, anchors = (rng.uniform(0.05, 1, shape).astype(dtype) for shape in shapes)
    else:
        encodings, scores, anchors = (rng.integers(10, 256, shape).astype(dtype) for shape in shapes)
    model = one_operator("CUSTOM", [*(Input(shape, dtype=dtype) for shape in shapes[:2]), anchors], outputs=4)
    model.operatorCodes[0].customCode = "TFLite_Detection_PostProcess"
    graph = model.subgraphs[0]
    graph.operators[0].customOptions = list(flexbuffers.Dumps(OPTIONS | options))
    if dtype != np.float32:
        for tensor, scale, zero_point in zip(graph.tensors, [0.02, 2**-8, 0.003], [130, 0, 2], strict=False):
            tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero_point])
    return pack(model), {"x0": encodings, "x1": scores}
