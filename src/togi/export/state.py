"""The start of a stateful model's arena, which keeps its variables between runs.

A run copies them to where the generated code reads them, and copies the next values back if it succeeds. A
mark before them says that they have been set, so that a new arena needs no preparation.
"""

import zlib
from collections.abc import Iterator, Sequence
from itertools import accumulate

from togi.export.declaration import Declaration
from togi.export.objects import bytes_constant
from togi.plan.buffers import aligned
from togi.specs import Variable

_MARK_BYTES = 8
_MARK_WORD = 0x74_6F_67_69
_UNIT = 4
"""What is copied at a time. Every tensor in an arena is aligned and padded to that at least."""

# With a stride of 0, it fills. The accesses are volatile, lest they become a call to the C library.
_COPY = """
    define internal void @copy(ptr %to, ptr %from, i32 %stride, i32 %units) #0 {
    entry:
      br label %test
    test:
      %n = phi i32 [0, %entry], [%next, %move]
      %is_done = icmp eq i32 %n, %units
      br i1 %is_done, label %done, label %move
    move:
      %m = mul i32 %n, %stride
      %source = getelementptr i32, ptr %from, i32 %m
      %unit = load volatile i32, ptr %source, align 4
      %destination = getelementptr i32, ptr %to, i32 %n
      store volatile i32 %unit, ptr %destination, align 4
      %next = add i32 %n, 1
      br label %test
    done:
      ret void
    }"""


def state_bytes(variables: Sequence[Variable], alignment: int) -> int:
    return aligned(_offsets(variables)[-1], alignment) if variables else 0


def state_functions(model: Declaration) -> Iterator[str]:
    """`@reset_state`, `@load_state` and `@keep_state`, each of which takes the arena. They use `@place`."""
    variables = model.variables
    offsets, units = _offsets(variables), [_units(variable) for variable in variables]
    checksum = zlib.crc32(repr([(v.name, v.initial.shape, v.initial.dtype) for v in variables]).encode())
    mark = checksum << 32 | _MARK_WORD
    homes = [f"%home{n} = getelementptr i8, ptr %arena, i32 {offsets[n]}" for n in range(len(variables))]
    yield _COPY

    strides = []
    for n, variable in enumerate(variables):
        content = variable.initial.tobytes().ljust(units[n] * _UNIT, b"\0")
        strides.append(int(content != content[:_UNIT] * units[n]))
        stored = bytes_constant(content if strides[n] else content[:_UNIT].ljust(_UNIT, b"\0"))
        yield f"@initial{n} = private constant {stored}, align {_UNIT}"
    yield "define internal void @reset_state(ptr %arena) #0 {"
    yield from homes
    for n, stride in enumerate(strides):
        yield f"call void @copy(ptr %home{n}, ptr @initial{n}, i32 {stride}, i32 {units[n]})"
    yield f"store i64 {mark}, ptr %arena, align {_UNIT}\nret void\n}}"

    yield f"""
        define internal void @load_state(ptr %arena) #0 {{
          %mark = load i64, ptr %arena, align {_UNIT}
          %is_set = icmp eq i64 %mark, {mark}
          br i1 %is_set, label %load, label %reset
        reset:
          call void @reset_state(ptr %arena)
          br label %load
        load:"""
    yield from homes
    for n, count in enumerate(units):
        yield f"%place{n} = call ptr @place(ptr %arena, i32 {len(model.inputs) + n})"
        yield f"call void @copy(ptr %place{n}, ptr %home{n}, i32 1, i32 {count})"
    yield "ret void\n}"

    yield "define internal void @keep_state(ptr %arena) #0 {"
    yield from homes
    for n, count in enumerate(units):
        number = len(model.program.inputs) + len(model.outputs) + n
        yield f"%place{n} = call ptr @place(ptr %arena, i32 {number})"
        yield f"call void @copy(ptr %home{n}, ptr %place{n}, i32 1, i32 {count})"
    yield "ret void\n}"


def _units(variable: Variable) -> int:
    return -(-variable.initial.nbytes // _UNIT)


def _offsets(variables: Sequence[Variable]) -> list[int]:
    """That of each variable, and then their end."""
    return list(accumulate((_units(variable) * _UNIT for variable in variables), initial=_MARK_BYTES))
