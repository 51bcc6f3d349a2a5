"""Reads ONNX files, and settles the variations that the format allows."""
