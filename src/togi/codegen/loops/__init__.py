"""The loop IR: structured control flow over scalars, explicit vectors and pointers, for any target."""

from togi.codegen.loops.builder import Builder
from togi.codegen.loops.ir import BOOL, INT64, POINTER, WORD, Function, Immediate, Type, Value, word

__all__ = ["BOOL", "INT64", "POINTER", "WORD", "Builder", "Function", "Immediate", "Type", "Value", "word"]
