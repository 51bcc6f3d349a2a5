"""Models with operators that togi lacks, and the means to build C for them."""

import flatbuffers.flexbuffers
import numpy as np
import onnx

from support.exports import execute
from support.files import program
from support.tflite_files import one_operator

SIGNATURE = """(const void *const *inputs, void *const *outputs, const int64_t *sizes,
    const void *parameters, void *scratch)"""


def parsed(graph, **constants):
    """From ONNX's text format, with the domain `my`. A node is named after its first output."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21, "my" : 1]> test {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in constants.items())
    return model


def one_node(operator, shape="2, 3"):
    return parsed(f"(float[{shape}] x) => (float[{shape}] y) {{ y = my.{operator}(x) }}")


def custom_tflite(code, operands, options=b"", output_dtype=np.float32):
    """Unpacked. `options` are bytes, or a dict for a FlexBuffer."""
    model = one_operator("CUSTOM", operands, output_dtype=output_dtype)
    model.operatorCodes[0].customCode = code
    encoded = options if isinstance(options, bytes) else bytes(flatbuffers.flexbuffers.Dumps(options))
    model.subgraphs[0].operators[0].customOptions = list(encoded)
    return model


def c_function(name, body):
    return f"\n#include <stdint.h>\nint {name}{SIGNATURE}\n{{\n{body}\n}}\n"


def built(path, source, *flags, compiler="gcc"):
    """An object file, or a shared library if `path` is named like one."""
    path.with_suffix(".c").write_text(source)
    form = ("-shared", "-fPIC") if path.suffix == ".so" else ("-c",)
    execute(program(compiler), "-O2", *form, path.with_suffix(".c"), *flags, "-o", path)
    return path


def archived(path, *objects):
    execute(program("ar"), "rcs", path, *objects)
    return path
