"""The builtins that carry state from step to step, and from one inference to the next."""

from togi.frontends.tflite.builder import Converter
from togi.frontends.tflite.operators.recurrent import lstm, rnn, svdf

CONVERTERS: dict[str, Converter] = {**lstm.CONVERTERS, **rnn.CONVERTERS, **svdf.CONVERTERS}
