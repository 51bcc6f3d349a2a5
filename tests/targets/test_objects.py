"""Objects for the systems on which the tests cannot run code, and what every object promises."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from support import cases
from support.emulation import compiled, zig
from support.kernels import program_of

from togi.codegen.llvm.backend import compile_assembly, compile_object
from togi.codegen.llvm.module import module_text
from togi.codegen.loops import POINTER, Builder, Type
from togi.runtime import abi
from togi.targets import resolve_target


def crowded():
    """A function that holds so many vectors at once that its frame is larger than a page."""
    builder = Builder([POINTER])
    (memory,), vector = builder.parameters, Type(np.dtype(np.float32), 4)
    values = [builder.observe("load", vector, builder.offset(memory, n, 16)) for n in range(600)]
    builder.do("call", memory)
    for number, value in enumerate(reversed(values)):
        builder.do("store", builder.offset(memory, number, 16), value)
    return builder.finish("crowded", exported=True)


@pytest.mark.slow
@pytest.mark.parametrize("system", ["windows", "macos"])
@pytest.mark.parametrize("name", ["x86-64", "aarch64"])
def test_objects_link_with_nothing_else(name, system, tmp_path):
    target = resolve_target(f"{name}-{system}")
    outputs = [output for case in cases.missing_instructions() for output in case.program.outputs]
    text = module_text([*compiled(program_of(*outputs), target)[1], crowded()], target)
    (tmp_path / "model.o").write_bytes(compile_object(text, target))
    if system == "windows":
        zig(
            "lld-link", "/nodefaultlib", "/subsystem:console", f"/entry:{abi.RUN}", "model.o", folder=tmp_path
        )
    else:  # every program there links with the system's library, so the symbols are read instead
        assert undefined_in_mach_o((tmp_path / "model.o").read_bytes()) == 0


def undefined_in_mach_o(content):
    words, at = np.frombuffer(content[: len(content) // 4 * 4], "<u4"), 8
    while words[at] != 0xB:  # LC_DYSYMTAB
        at += words[at + 1] // 4
    return words[at + 7]


def test_windows_code_follows_its_calling_convention():
    target = resolve_target("x86-64-windows")
    function = compile_assembly(module_text([crowded()], target), target)
    assert "(%rcx)" in function
    assert re.search(r"%xmm15, -?\d+\(%r[sb]p\)", function), "xmm6 to xmm15 belong to the caller"
    assert "chkstk" not in function


def test_aarch64_code_leaves_x18_alone():
    target, builder = resolve_target("aarch64"), Builder([POINTER])
    (memory,), number = builder.parameters, Type(np.dtype(np.int64))
    values = [builder.observe("load", number, builder.offset(memory, n, 8)) for n in range(40)]
    builder.do("finish", *values)
    for place, value in enumerate(reversed(values)):
        builder.do("store", builder.offset(memory, place, 8), value)
    text = compile_assembly(module_text([builder.finish("busy", exported=True)], target), target)
    assert set(re.findall(r"\bx(1[789])\b", text)) == {"17", "19"}


@pytest.mark.parametrize("name", ["cortex-m4", "rv32imc", "rv64gc"])
def test_nothing_needs_ram_but_the_stack(name):
    target = resolve_target(name)
    text = module_text(compiled(cases.control().program, target)[1], target)
    sections = [
        s.name() or b"" for s in llvm.ObjectFileRef.from_data(compile_object(text, target)).sections()
    ]
    assert [section for section in sections if re.match(rb"\.s?(data|bss)", section)] == []
    assert ("atomic" in text) == (abi.SERVE in text) == target.atomics


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("aarch64", r"fmla\s+v\d+\.4s"),
        ("armv7", r"vm(la|ul)\.f32\s+q"),
        ("cortex-m55", r"vfmas?\.f32\s+q"),
        ("rv64gcv", r"vfma(cc|dd)\.v"),
        ("rv64gc", r"fmadd\.s"),
    ],
)
def test_sums_use_the_float_unit(name, instruction):
    target = resolve_target(name)
    functions = compiled(cases.convolution(0, np.float32).program, target)[1]
    assert re.search(instruction, compile_assembly(module_text(functions, target), target))
