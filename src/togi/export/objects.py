"""Object files, with what a linker's index and a memory budget need to know about them."""

import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import llvmlite.binding as llvm

from togi.codegen.llvm.backend import compile_assembly, compile_object
from togi.export.vector_frames import spilled_vector_bytes
from togi.targets import Target

_NOT_IN_FLASH = re.compile(
    rb"\.(symtab|strtab|rela?\.|note|comment|debug|drectve|llvm|t?s?bss)|__bss|\.\w+\.attributes|$"
)
_FRAME_WARNING = re.compile(
    rb"warning: .*stack frame size \((\d+)\) exceeds limit \(0\) in function '(.*)'\r?\n"
)
_PLACEHOLDER = b"togi's bytes go here"
_STANDARD_ERROR = 2
_standard_error_lock = threading.Lock()


@dataclass(frozen=True)
class ObjectFile:
    name: str
    content: bytes
    symbols: tuple[str, ...]
    """The global ones that it defines, as C spells them."""
    text: str = ""
    """The LLVM IR of its functions."""
    frames: Mapping[str, int] = field(default_factory=dict)
    """The bytes of each function's stack frame, where it has one."""

    @property
    def flash_bytes(self) -> int:
        sections = llvm.ObjectFileRef.from_data(self.content).sections()
        return sum(section.size() for section in sections if not _NOT_IN_FLASH.match(section.name() or b""))


def code_object(name: str, text: str, target: Target) -> ObjectFile:
    """LLVM tells the size of a frame only in a warning, so every function is given a limit of nothing."""
    watched = re.sub(r"^attributes #\d+ = \{", r'\g<0> "warn-stack-size"="0"', text, flags=re.MULTILINE)
    with _frame_warnings() as frames:
        content = _compiled(watched, target)
    if "v" in target.features:
        for function, spilled in spilled_vector_bytes(compile_assembly(text, target)).items():
            frames[function] = frames.get(function, 0) + spilled
    symbols = re.findall(r"^define (?!internal|private|weak|linkonce)[^@]*@([\w.]+)", text, re.MULTILINE)
    return ObjectFile(name, content, tuple(symbols), text, frames)


def data_object(
    name: str, symbol: str, data: memoryview, alignment: int, target: Target, visibility: str = "hidden"
) -> ObjectFile:
    """One read-only array. It is written over a placeholder, since LLVM would need it as text."""
    padding = max(len(data) - len(_PLACEHOLDER), 0)
    head, tail = f"[{len(_PLACEHOLDER)} x i8]", f"[{padding} x i8]"
    value = f'<{{ {head} c"{_PLACEHOLDER.decode()}", {tail} zeroinitializer }}>'
    text = f"@{symbol} = {visibility} constant <{{ {head}, {tail} }}> {value}, align {alignment}"
    blank = memoryview(content := _compiled(text, target))
    start = content.index(_PLACEHOLDER)
    return ObjectFile(name, b"".join([blank[:start], data, blank[start + len(data) :]]), (symbol,))


def bytes_constant(data: bytes) -> str:
    """With its type, in LLVM IR."""
    return f'[{len(data)} x i8] c"' + "".join(f"\\{byte:02X}" for byte in data) + '"'


def _compiled(text: str, target: Target) -> bytes:
    """GNU ld warns if some objects have this empty note and others lack it, as a bare-metal libgcc's do."""
    content = compile_object(text, target)
    return content.replace(b".note.GNU-stack\0", b".note.bare-core\0") if target.system == "none" else content


@contextmanager
def _frame_warnings() -> Iterator[dict[str, int]]:
    """Fills the dictionary when the block ends. Whatever else reached standard error is passed on."""
    frames: dict[str, int] = {}
    with _standard_error_lock, tempfile.TemporaryFile() as log:
        sys.stderr.flush()
        original = os.dup(_STANDARD_ERROR)
        os.dup2(log.fileno(), _STANDARD_ERROR)
        try:
            yield frames
        finally:
            os.dup2(original, _STANDARD_ERROR)
            os.close(original)
            log.seek(0)
            written = log.read()
            frames.update({name.decode(): int(size) for size, name in _FRAME_WARNING.findall(written)})
            os.write(_STANDARD_ERROR, _FRAME_WARNING.sub(b"", written))
