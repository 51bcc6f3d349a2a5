"""No builtin is listed as read unless some test compares it with LiteRT."""

from frontends import test_tflite_builtins, test_tflite_control, test_tflite_random, test_tflite_recurrent

from togi.frontends.tflite.flatbuffer import decode
from togi.frontends.tflite.operators import CONVERTERS

BUILTINS = {kind for kind in CONVERTERS if not kind.startswith("CUSTOM ")}


def test_each_builtin_is_in_a_file_that_is_compared_with_litert():
    files = [
        *(case.written()[0] for case in (*test_tflite_builtins.CASES, *test_tflite_random.CASES)),
        *(build()[0].content() for build in test_tflite_control.CASES),
        *(build() for build in test_tflite_recurrent.CASES),
    ]
    graphs = (graph for content in files for graph in decode(content).subgraphs)
    assert BUILTINS - {operator.kind for graph in graphs for operator in graph.operators} == set()


def test_there_are_at_least_140():
    assert len(BUILTINS) >= 140
