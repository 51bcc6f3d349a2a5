"""From scheduled kernels to machine code, by way of a loop IR and LLVM."""

from collections.abc import Iterable

from togi.codegen.llvm.backend import compile_object
from togi.codegen.llvm.linker import Image, link
from togi.codegen.llvm.module import module_text
from togi.codegen.loops import Function
from togi.codegen.module import Module, Scheduler
from togi.targets import Target

__all__ = ["Image", "Module", "Scheduler", "build_image"]


def build_image(functions: Iterable[Function], target: Target) -> Image:
    return link(compile_object(module_text(functions, target), target))
