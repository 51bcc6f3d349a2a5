import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support.peers import relative_error, run_litert, run_onnxruntime

from togi.frontends import input_specs, output_specs, read_model


def random_feed(spec, free_extent, rng):
    shape = [free_extent if extent is None else extent for extent in spec.shape]
    if spec.dtype.kind == "f":
        return rng.uniform(-2, 2, shape).astype(spec.dtype)
    return rng.integers(0, 2, shape).astype(spec.dtype)


@pytest.fixture
def assert_matches_litert():
    """Checks that ONNX Runtime on the imported graph agrees with LiteRT on the file, or on `oracle`."""

    def check(source, free_extent=2, oracle=None):
        model, rng = read_model(source), np.random.default_rng(0)
        feeds = {spec.name: random_feed(spec, free_extent, rng) for spec in input_specs(model)}
        proto = ir.to_proto(model)
        onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
        actual, expected = run_onnxruntime(proto, feeds), run_litert(oracle or source, feeds)
        assert [spec.name for spec in output_specs(model)] == list(expected)
        for name, array in expected.items():
            assert actual[name].dtype == array.dtype
            # Logarithms and roots of negative numbers must be NaN in the same places.
            np.testing.assert_array_equal(np.isnan(actual[name]), np.isnan(array))
            assert relative_error(np.nan_to_num(actual[name]), np.nan_to_num(array)) < 1e-4
        return model

    return check
