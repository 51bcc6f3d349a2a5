"""Links an exported library to `sources/harness.c`, and speaks that program's protocol."""

import io
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from togi.errors import InputError
from togi.export import Export, Footprint
from togi.export.declaration import bytes_of
from togi.export.interface import Status
from togi.export.toolchain import Toolchain
from togi.remote.emulators import MemoryMap
from togi.remote.errors import RemoteError
from togi.remote.job import EXPORT_NAME
from togi.specs import Array

SOURCES = Path(__file__).with_name("sources")
FAILURES = {70: "could not read its inputs or write its outputs", 71: "made the CPU fault"}
"""By the exit statuses in harness.h."""

_ACCESSORS = {f"{EXPORT_NAME}_{name}" for name in ("input", "output", "output_extent")}
_REPORT = struct.Struct("<3i")
_FREESTANDING = ("-std=gnu11", "-ffreestanding", "-fno-stack-protector", "-nostdlib", "-static")
_OWN_BYTES = 16 << 10
"""More than the harness needs of either flash or RAM."""


@dataclass(frozen=True)
class Inference:
    outputs: dict[str, Array]
    footprint: Footprint
    """As the library states it."""
    used_stack_bytes: int


def link_harness(library: Path, export: Export, toolchain: Toolchain, memory: MemoryMap | None) -> Path:
    """`library` is the export's folder, and `memory` that of a board with no operating system."""
    flags = [*_FREESTANDING, f"-I{library}", "-Wl,-e,harness_start"]
    if memory:
        _check_fit(export.footprint, memory)
        (library / "board.ld").write_text(_linker_script(memory))
        flags += ["-T", str(library / "board.ld")]
    if toolchain.is_zig:
        # Counts need the symbols that zig would strip. Only bare metal needs its slowly built arithmetic.
        toolchain = replace(toolchain, link_flags=("-rtlib=compiler-rt",) if memory else ("-rtlib=none",))
    elif memory:
        flags.append("-lgcc")
    sources = [SOURCES / "harness.c", SOURCES / ("bare_metal.c" if memory else "linux.c")]
    toolchain.link([*sources, library / f"lib{EXPORT_NAME}.a"], library / "harness", flags)
    return library / "harness"


def serves_harness(function: str) -> bool:
    """Whether a function of the program runs outside the inference."""
    return function.startswith("harness_") or function in _ACCESSORS


def encode_request(export: Export, inputs: Mapping[str, Array]) -> bytes:
    given = (struct.pack("<I", bytes_of(spec)) + inputs[spec.name].tobytes() for spec in export.inputs)
    wanted = (struct.pack("<2I", len(spec.shape), bytes_of(spec)) for spec in export.outputs)
    return b"".join([*given, *wanted])


def decode_reply(export: Export, reply: bytes) -> Inference:
    stream = io.BytesIO(reply)
    status, stack_bytes, damaged_guard_bytes = _REPORT.unpack(stream.read(_REPORT.size))
    if damaged_guard_bytes:
        raise RemoteError(
            f"The model wrote {damaged_guard_bytes} bytes outside its arena. This is a bug in togi."
        )
    if status != Status.OK:
        error = InputError if status >= Status.FIRST_CHECK else RemoteError
        raise error(stream.read().decode(errors="replace"))
    outputs = {}
    for spec in export.outputs:
        shape = struct.unpack(f"<{len(spec.shape)}q", stream.read(8 * len(spec.shape)))
        values = np.frombuffer(stream.read(bytes_of(spec)), spec.dtype, math.prod(shape))
        outputs[spec.name] = values.reshape(shape).copy()
    return Inference(outputs, export.footprint, stack_bytes)


def _check_fit(footprint: Footprint, memory: MemoryMap) -> None:
    for kind, needed, region in (
        ("flash", footprint.flash_bytes, memory.flash),
        ("RAM", footprint.arena_bytes + footprint.stack_bytes, memory.ram),
    ):
        if needed > (room := region.bytes - _OWN_BYTES):
            raise RemoteError(f"The model needs {needed} bytes of {kind}, but the emulated board has {room}.")


def _linker_script(memory: MemoryMap) -> str:
    regions = "".join(
        f"    {name.upper()} : ORIGIN = {region.origin:#x}, LENGTH = {region.bytes:#x}\n"
        for name, region in vars(memory).items()
    )
    return f"MEMORY\n{{\n{regions}}}\n\n{(SOURCES / 'bare_metal.ld').read_text()}"
