"""Post-training quantisation: a float model and samples of its inputs in, standard QDQ ONNX out."""
