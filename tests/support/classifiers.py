"""A TFLite "classifier" whose scores are its input, and metadata to embed in it."""

import io
import zipfile

import flatbuffers
import numpy as np

from support.tflite_files import Input, one_operator, pack, schema

HEIGHT, WIDTH = 4, 5
CLASSES = HEIGHT * WIDTH * 3
NAMES = [f"kind {number}" for number in range(CLASSES)]
LABELS = "\n".join(NAMES)


def echo_model(dtype=np.float32, metadata=None, files=None, output_dtype=None):
    """`output_dtype` is a name in the schema, to which the scores are cast."""
    picture = Input((1, HEIGHT, WIDTH, 3), dtype=dtype)
    model = one_operator("RESHAPE", [picture, np.int32([1, CLASSES])], output_dtype=dtype)
    graph = model.subgraphs[0]
    graph.tensors[-1].shape = [1, CLASSES]
    if output_dtype:
        graph.tensors.append(schema.TensorT(name="cast", type=getattr(schema.TensorType, output_dtype)))
        cast = schema.BuiltinOperator.CAST
        model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=cast, builtinCode=cast))
        outputs = [len(graph.tensors) - 1]
        graph.operators.append(schema.OperatorT(opcodeIndex=1, inputs=graph.outputs, outputs=outputs))
        graph.outputs = outputs
    return with_metadata(model, metadata, files)


def with_metadata(model, metadata, files=None):
    """Packs the model, and `files` after it."""
    if metadata is not None:
        model.metadata = [schema.MetadataT(name="TFLITE_METADATA", buffer=len(model.buffers))]
        model.buffers.append(schema.BufferT(data=np.frombuffer(metadata, np.uint8)))
    content = io.BytesIO(pack(model))
    if files:
        with zipfile.ZipFile(content, "a") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    return content.getvalue()


def classifier_metadata(mean=(10,), std=(500,), label_file="names.txt"):
    builder = flatbuffers.Builder()

    def table(offsets, numbers=None):
        """Fields by their number in the schema."""
        builder.StartObject(8)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in (numbers or {}).items():
            builder.PrependUint8Slot(slot, number, 0)
        return builder.EndObject()

    def vector(*tables):
        builder.StartVector(4, len(tables), 4)
        for offset in reversed(tables):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    text = builder.CreateString
    options = table({n: builder.CreateNumpyVector(np.float32(v)) for n, v in enumerate((mean, std))})
    picture = table({0: text("picture"), 4: vector(table({1: options}, {0: 1}))})
    files = table({0: text("readme.txt")}, {2: 1}), table({0: text(label_file)}, {2: 2})
    scores = table({0: text("scores"), 6: vector(*files)})
    graph = table({2: vector(picture), 3: vector(scores)})
    builder.Finish(table({0: text("Echo"), 3: vector(graph)}), b"M001")
    return bytes(builder.Output())
