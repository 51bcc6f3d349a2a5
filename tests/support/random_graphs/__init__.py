"""Random ONNX graphs, compiled in random ways and compared with ONNX Runtime. See docs/reliability.md."""
