"""From scheduled kernels to machine code, by way of a loop IR and LLVM."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from togi.codegen.imports import binaries_for
from togi.codegen.llvm.backend import compile_object
from togi.codegen.llvm.linker import LINKED_ARCHITECTURES, Image, link
from togi.codegen.llvm.module import module_text
from togi.codegen.loops import Function
from togi.codegen.module import Module, Scheduler
from togi.errors import TargetError
from togi.targets import Target

__all__ = ["Image", "Module", "Scheduler", "binaries_for", "build_image"]


def build_image(functions: Iterable[Function], target: Target, imports: Collection[str] = ()) -> Image:
    """Code that togi links and loads itself. It comes from an ELF object whatever the operating system."""
    if target.architecture not in LINKED_ARCHITECTURES or target.system == "none":
        raise TargetError(
            f"Code for '{target.name}' does not run inside Python. "
            "Use `togi export` to make a program or a library for it."
        )
    portable = replace(target, system="none", triple=f"{target.architecture}-unknown-none-elf")
    return link(compile_object(module_text(functions, portable), portable), imports)
