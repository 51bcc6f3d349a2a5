"""The builtins that carry state from step to step, and from one inference to the next."""

from togi.frontends.tflite.builder import Converter

CONVERTERS: dict[str, Converter] = {}
