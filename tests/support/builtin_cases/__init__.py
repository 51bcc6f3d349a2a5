"""Models of one stateless TFLite builtin each, which `test_tflite_builtins.py` compares with LiteRT."""

from support.builtin_cases import indices, layers, numbers, quantized, shapes, stablehlo

CASES = [case for family in (numbers, shapes, indices, layers, quantized, stablehlo) for case in family.CASES]
