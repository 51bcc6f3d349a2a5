"""Reads TFLite files: the flatbuffer becomes plain records, and those become ONNX operators."""
