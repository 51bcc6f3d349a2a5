"""Executes generated code for other CPUs under qemu, many programs to one link and with no libc.

Python lays out all the memory at a fixed address. The start-up code calls each entry point and then writes
that memory to its standard output.
"""

import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np

from support import files
from support.kernels import _assert_close, drawn_feeds
from togi import codegen
from togi.codegen.llvm.backend import compile_object
from togi.codegen.llvm.module import module_text
from togi.compiler import compile_program
from togi.runtime import abi
from togi.runtime.abi import Context, Team
from togi.runtime.workspace import Measures
from togi.schedule import default_schedule
from togi.targets import resolve_target
from togi.tensor import Program, evaluate

# The least CPU of each target, so that an instruction beyond it is illegal.
EMULATORS = {
    "aarch64": "qemu-aarch64 -cpu cortex-a53",
    "aarch64+dotprod": "qemu-aarch64 -cpu cortex-a76",
    "aarch64+dotprod+i8mm": "qemu-aarch64 -cpu max",
    "armv6": "qemu-arm -cpu arm1176",
    "armv7": "qemu-arm -cpu cortex-a8",
    "rv64gc": "qemu-riscv64 -cpu sifive-u54",
    "rv64gcv": "qemu-riscv64 -cpu rv64,v=true,vext_spec=v1.0,vlen=128",
    "cortex-m0": "qemu-system-arm -M microbit -global nrf51-soc.sram-size=0x400000 "
    "-global nrf51-soc.flash-size=0x400000",
    "cortex-m4": "qemu-system-arm -M mps2-an386",
    "cortex-m7": "qemu-system-arm -M mps2-an500",
    "cortex-m55": "qemu-system-arm -M mps3-an547",
    "rv32imc": "qemu-riscv32 -cpu sifive-e31",
}

# Where every emulated board has RAM.
_MEMORY = 0x2000_0000
_GUARD_BYTES, _GARBAGE = 64, 0xA5
_BOARD_OPTIONS = "-display none -monitor none -serial null -semihosting -kernel"
_THREADS = 3
_START_UP = Path(__file__).with_name("start_up.c")


@dataclass(frozen=True)
class Case:
    name: str
    program: Program
    feeds: dict | None = None
    scheduler: codegen.Scheduler = default_schedule
    tolerance: float = 0


def zig(*arguments, folder=None):
    if find_spec("ziglang") is None:
        files.absent("ziglang is not installed")
    done = subprocess.run(
        [sys.executable, "-m", "ziglang", *map(str, arguments)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def compiled(program, target, scheduler=default_schedule):
    """The artifact, which has no code, and the functions that would make it."""
    with (
        mock.patch("togi.codegen.tasks._CHUNK_CYCLES", 1),
        mock.patch("togi.codegen.build_image", return_value=codegen.Image(b"", {})) as build_image,
    ):
        artifact = compile_program(program, target, scheduler)
    return artifact, build_image.call_args.args[0]


def assert_match_evaluator(cases, target_name, folder, emulator=None, as_images=False):
    """With `as_images`, togi's own linker does the relocating."""
    target, jobs, expected = resolve_target(target_name), [], []
    for case in cases:
        program = case.program
        feeds = drawn_feeds(program) | (case.feeds or {})
        jobs.append((*compiled(program, target, case.scheduler), [feeds[x] for x in program.inputs]))
        lengths = {symbol: symbol.example for symbol in program.dimensions}
        expected.append(evaluate(program.outputs, feeds, lengths, program.counts))
    actual = run_emulated(jobs, target_name, folder, emulator, as_images)
    for case, found, wanted in zip(cases, actual, expected, strict=True):
        _assert_close(found, wanted, case.tolerance, f"{target_name} in {case.name}")


def run_emulated(jobs, target_name, folder, emulator=None, as_images=False):
    """The outputs of each job, which is what `compiled` gives and then the inputs."""
    target = resolve_target(target_name)
    memory, calls, places = _Memory(target.word_bytes), [], []
    for number, (artifact, functions, inputs) in enumerate(jobs):
        write = _write_image if as_images else _write_object
        write(functions, target, folder, f"case{number}")
        context, outputs = memory.lay_out(artifact, inputs)
        calls.append(f"CASE(case{number}, {context})")
        places.append(outputs)
    (folder / "memory").write_bytes(memory.content)
    (folder / "cases.h").write_text("\n".join(calls))
    after = _execute(target, folder, emulator or EMULATORS[target_name])
    assert all(after[part] == memory.content[part] for part in memory.read_only), "a stray write"
    return [
        [
            np.frombuffer(after, dtype, int(np.prod(shape)), address - _MEMORY).reshape(shape)
            for address, shape, dtype in outputs
        ]
        for outputs in places
    ]


def _write_object(functions, target, folder, name):
    text = module_text(functions, target).replace(abi.RUN + "(", name + "(")
    text = text.replace(abi.SERVE, f"{name}_serve").replace(abi.TICKS, f"{name}_ticks")
    (folder / f"{name}.o").write_bytes(compile_object(text, target))


def _write_image(functions, target, folder, name):
    image = codegen.build_image(functions, target)
    (folder / f"{name}.image").write_bytes(image.code)
    entries = ((name, image.symbols[abi.RUN]), (f"{name}_serve", image.symbols[abi.SERVE]))
    lines = [f".globl {symbol}\n{symbol} = image + {offset}" for symbol, offset in entries]
    (folder / f"{name}.s").write_text(
        "\n".join([".p2align 12", f'image: .incbin "{name}.image"', *lines, ""])
    )
    zig("clang", f"--target={target.triple}", "-c", f"{name}.s", folder=folder)


def _execute(target, folder, emulator):
    flags = [
        f"--target={target.triple}",
        "-O1",
        "-ffreestanding",
        "-fno-pic",
        "-I.",
        f"-DTHREADS={target.atomics:d}",
    ]
    if target.abi:
        flags += [
            f"-march=rv{8 * target.word_bytes}{'gc' if target.has_fpu else 'imc'}",
            f"-mabi={target.abi}",
        ]
    zig("clang", *flags, "-c", _START_UP, "-o", "start_up.o", folder=folder)
    objects = [*sorted(folder.glob("*.o")), *_soft_arithmetic(target)]
    layout = [f"--section-start=.memory={_MEMORY:#x}"]
    if emulator.startswith("qemu-system"):
        layout += ["--nmagic", "--image-base=0", "--section-start=.vectors=0"]
        emulator = f"{emulator} {_BOARD_OPTIONS}"
    zig("ld.lld", *layout, *objects, "-o", "program", folder=folder)
    qemu, *options = emulator.split()
    done = subprocess.run(
        [files.program(qemu), *options, folder / "program"], capture_output=True, timeout=120
    )
    assert done.returncode == 0, f"status {done.returncode} after: {done.stderr.decode()[-300:]}"
    return done.stdout


def _soft_arithmetic(target):
    """libgcc, which only code for bare metal may need. It has no libm and no `memcpy`."""
    if target.system != "none":
        return []
    if target.architecture == "arm":
        float_abi = "hard" if target.has_fpu else "soft"
        command = ["arm-none-eabi-gcc", f"-mcpu={target.name}", "-mthumb", f"-mfloat-abi={float_abi}"]
        command += ["-mfpu=fpv5-sp-d16"] * (target.name == "cortex-m7")
    else:
        command = ["riscv64-unknown-elf-gcc", "-march=rv32im", "-mabi=ilp32"]
    command[0] = files.program(command[0])
    return [subprocess.check_output([*command, "-print-libgcc-file-name"], text=True).strip()]


class _Memory:
    def __init__(self, word_bytes):
        self._word = np.dtype(f"i{word_bytes}")
        self.content = bytearray()
        self.read_only = []

    def lay_out(self, artifact, inputs):
        """The address of a context, and the address, shape and type of each output.

        The team has no workers, so the calling thread claims the chunks of them all.
        """
        measures = Measures.of(artifact, inputs)
        outputs = [
            (self._garbage(int(np.prod(shape)) * dtype.itemsize, dtype.itemsize), shape, dtype)
            for shape, dtype in measures.outputs
        ]
        flags = [self._garbage(1, 1) for _ in artifact.checks]
        team = np.zeros(abi.team_words(len(artifact.kernels), _THREADS), self._word)
        team[[Team.THREADS, Team.SPIN_TICKS]] = _THREADS, 1000
        context = np.zeros(abi.CONTEXT_WORDS, self._word)
        context[Context.WEIGHTS] = self._constant(artifact.weights, 64)
        context[Context.ARENA] = self._garbage(measures.arena_bytes + _THREADS * measures.scratch_bytes, 64)
        context[Context.INPUTS] = self._words([self._constant(x, x.itemsize) for x in inputs])
        context[Context.OUTPUTS] = self._words([address for address, _, _ in outputs] + flags)
        context[Context.DIMENSIONS] = self._words(measures.table)
        context[Context.TEAM] = self._place(team.tobytes(), 8)
        return self._words(context), outputs

    def _words(self, values):
        return self._constant(np.array(values).astype(self._word), self._word.itemsize)

    def _constant(self, array, alignment):
        address = self._place(array.tobytes(), alignment)
        self.read_only.append(slice(address - _MEMORY, address - _MEMORY + array.nbytes))
        return address

    def _garbage(self, size, alignment):
        return self._place(bytes([_GARBAGE]) * size, alignment)

    def _place(self, data, alignment):
        """Between guard bytes, and no better aligned than it must be."""
        self._guard((alignment - len(self.content)) % (2 * alignment))
        address = _MEMORY + len(self.content)
        self.content += data
        self._guard(_GUARD_BYTES)
        return address

    def _guard(self, size):
        self.read_only.append(slice(len(self.content), len(self.content) + size))
        self.content += bytes([_GARBAGE]) * size
