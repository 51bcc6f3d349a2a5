"""A flow graph in which a face detector feeds a classifier.

    python examples/faces.py ultraface_rfb_320.onnx mobilenet_v2.tflite labels.txt photos/*.jpg

The detector is UltraFace, or another that gives `scores` and `boxes` as it does. The classifier takes one
picture of floats from -1 to 1, with its channels last.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import togi
from togi.flow import Flow

LEAST_SCORE = 0.7
MOST_OVERLAP = 0.3

Floats = NDArray[np.float32]
Box = tuple[int, int, int, int]


def read(path: Path) -> Image.Image:
    with Image.open(path) as picture:
        return picture.convert("RGB")


def pixels(picture: Image.Image, height: int, width: int) -> Floats:
    return np.asarray(picture.resize((width, height)), np.float32)[None] / 127.5 - 1


def find_faces(picture: Image.Image, scores: Floats, boxes: Floats) -> Iterator[Box]:
    """The surest first, without those that cover a surer one."""
    scores = scores[0, :, 1]
    order = np.argsort(-scores)[: np.count_nonzero(scores > LEAST_SCORE)]
    left = boxes[0, order].clip(0, 1) * (2 * picture.size)
    while len(left):
        best, left = left[0], left[1:]
        yield tuple(round(edge) for edge in best)
        shared = area(np.hstack([np.maximum(left[:, :2], best[:2]), np.minimum(left[:, 2:], best[2:])]))
        left = left[shared <= MOST_OVERLAP * (area(left) + area(best) - shared)]


def area(boxes: Floats) -> Floats:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)


def build(detector: togi.Model, classifier: togi.Model, labels: list[str]) -> Flow:
    scene_size, face_size = detector.inputs[0].shape[2:], classifier.inputs[0].shape[1:3]

    def describe(box: Box, scores: Floats) -> str:
        return f"{box} {labels[scores.argmax()]} {scores.max():.0%}"

    flow = Flow()
    flow.add("picture", read, "input")
    flow.add("scene", lambda picture: pixels(picture, *scene_size).transpose(0, 3, 1, 2), "picture")
    flow.add("detect", detector, "scene")
    flow.split("box", find_faces, ["picture", "detect.scores", "detect.boxes"])
    # From here to the gather, each node runs once for each face.
    flow.add("face", lambda picture, box: pixels(picture.crop(box), *face_size), ["picture", "box"])
    flow.add("classify", classifier, "face")
    flow.add("describe", describe, ["box", "classify"])
    flow.gather("faces", "describe")
    return flow


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "detector", "classifier", "labels":
        parser.add_argument(name, type=Path)
    parser.add_argument("pictures", type=Path, nargs="+")
    options = parser.parse_args()
    labels = options.labels.read_text().splitlines()
    flow = build(togi.compile(options.detector), togi.compile(options.classifier), labels)

    status = 0
    for result in flow.run(options.pictures):
        if result.error:
            print(f"{result.frame}: {result.failed_node} failed: {result.error}", file=sys.stderr)
            status = 1
        else:
            print(f"{result.frame}: {len(result.value)} face(s)", *result.value, sep="\n  ")
    return status


if __name__ == "__main__":
    sys.exit(main())
