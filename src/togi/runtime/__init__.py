"""Runs compiled artifacts. It needs NumPy alone: neither llvmlite nor onnx."""
