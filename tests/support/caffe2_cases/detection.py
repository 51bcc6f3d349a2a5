"""The operators of Faster R-CNN, for one image and for several."""

import numpy as np

from support.caffe2_cases.table import case, given, normal, uniform
from support.caffe2_nets import op

INFO = given([[60, 70.5, 1.0], [48, 64, 1.5]])


def boxes(count, per_row=1, images=None):
    def draw(random):
        near = random.uniform(0, 30, (count, per_row, 2))
        rows = np.concatenate([near, near + random.uniform(8, 30, near.shape)], -1).reshape(
            count, 4 * per_row
        )
        return (rows if images is None else np.c_[images, rows]).astype(np.float32)

    return draw


ALIGNED = {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 0.125}
case("RoIAlign", op("RoIAlign", "x r", **ALIGNED), x=normal(2, 2, 6, 7), r=boxes(3, images=[1, 0, 1]))
case(
    "RoIAlign NHWC",
    op("RoIAlign", "x r", order="NHWC", sampling_ratio=2, **ALIGNED),
    x=normal(1, 6, 7, 2),
    r=boxes(3),
)
case("RoIAlign aligned", op("RoIAlign", "x r", aligned=1, **ALIGNED), x=normal(1, 2, 6, 7), r=boxes(3))

PROPOSALS = {
    "GenerateProposals": {"pre_nms_topN": 30, "post_nms_topN": 7, "nms_thresh": 0.5, "min_size": 4.0},
    "GenerateProposals filters": {"min_size": 20.0, "nms_thresh": 0.4},
    "GenerateProposals exclusive": {
        "pre_nms_topN": 0,
        "post_nms_topN": 0,
        "nms_thresh": 0.2,
        "legacy_plus_one": 0,
    },
    "GenerateProposals of nothing": {"min_size": 500.0},
    "GenerateProposalsCPP": {"post_nms_topN": 3, "spatial_scale": 0.125},
}
for name, arguments in PROPOSALS.items():
    case(
        name,
        op(name.split()[0], "scores deltas info anchors", "rois probabilities", **arguments),
        scores=uniform(2, 3, 4, 5),
        deltas=normal(2, 12, 4, 5, scale=0.4),
        info=INFO,
        weights={"anchors": given([[-8, -8, 23, 23], [-16, 0, 31, 15], [0, -16, 15, 31]])},
    )

TRANSFORMS = {
    "BBoxTransform": {"weights": [10.0, 10.0, 5.0, 5.0], "correct_transform_coords": 1},
    "BBoxTransform exclusive": {"weights": [1.0, 1.0, 1.0, 1.0], "apply_scale": 0, "legacy_plus_one": 0},
}
for name, arguments in TRANSFORMS.items():
    transform = op("BBoxTransform", "r deltas info", "y splits", **arguments)
    case(name, transform, r=boxes(5, images=[0, 0, 1, 1, 1]), deltas=normal(5, 8, scale=2), info=INFO)

ALL = "scores_out boxes_out classes splits_out keeps keeps_size"
LIMITS = {
    "BoxWithNMSLimit": {"score_thresh": 0.3},
    "BoxWithNMSLimit limited": {"detections_per_im": 5, "nms": 0.5},
    "BoxWithNMSLimit unlimited": {
        "detections_per_im": 0,
        "legacy_plus_one": 0,
        "output_classes_include_bg_cls": 0,
    },
    "BoxWithNMSLimit of nothing": {"score_thresh": 0.95},
}
for name, arguments in LIMITS.items():
    case(name, op("BoxWithNMSLimit", "s b", ALL, **arguments), s=uniform(12, 4), b=boxes(12, 4))
case(
    "BoxWithNMSLimit batched",
    op("BoxWithNMSLimit", "s b n", ALL, detections_per_im=6, nms=0.4),
    s=uniform(14, 3),
    b=boxes(14, 3),
    n=given([9, 0, 5]),
)
case(
    "BoxWithNMSLimit agnostic",
    op("BoxWithNMSLimit", "s b", ALL, cls_agnostic_bbox_reg=1),
    s=uniform(9, 3),
    b=boxes(9),
)
case(
    "BoxWithNMSLimit as in Detectron2",
    op("BoxWithNMSLimit", "s b", ALL, input_boxes_include_bg_cls=0, output_classes_include_bg_cls=0),
    s=uniform(9, 4),
    b=boxes(9, 3),
)
