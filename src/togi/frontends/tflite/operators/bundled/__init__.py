"""The custom operators that come with LiteRT or MediaPipe, and that published models therefore use."""

from togi.frontends.tflite.builder import Converter
from togi.frontends.tflite.operators.bundled import detection, segmentation, warping

CONVERTERS: dict[str, Converter] = {**detection.CONVERTERS, **segmentation.CONVERTERS, **warping.CONVERTERS}
