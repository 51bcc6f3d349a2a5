"""Each loop IR instruction as LLVM IR."""

import itertools
from collections.abc import Sequence

import numpy as np

from togi.codegen.families import family_of
from togi.codegen.llvm.spelling import overload_suffix, type_text, typed, value_text
from togi.codegen.loops.ir import BOOL, Immediate, Instruction, Register, Type, Value
from togi.targets import Target

_INT32 = np.dtype(np.int32)
# The spelling for floats, for signed integers, and for unsigned integers and booleans.
_BINARY = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shift_left": ("", "shl", "shl"),
    "shift_right": ("", "ashr", "lshr"),
}
_INTRINSICS = {
    "fma": "fmuladd",
    "sqrt": "sqrt",
    "round": "roundeven",
    "abs": "fabs",
    "max_number": "maxnum",
    "min_number": "minnum",
}


class InstructionWriter:
    """Collects the lines of one function, and the module-level lines that they need."""

    def __init__(self, function_name: str, target: Target, module_lines: dict[str, None]) -> None:
        self.lines: list[str] = []
        self._function_name = function_name
        self._target = target
        self._module_lines = module_lines
        self._temporaries = itertools.count(-1, -1)
        self._atomically = f"seq_cst, align {target.word_bytes}"

    def write(self, instruction: Instruction) -> None:
        result = instruction.result
        if result is None:
            self.lines.append(self._effect(instruction))
        else:
            self.lines.append(f"{value_text(result)} = {self._value(instruction, result.type)}")

    def temporary(self, kind: Type, text: str) -> Register:
        register = Register(next(self._temporaries), kind, 0)
        self.lines.append(f"{value_text(register)} = {text}")
        return register

    def _value(self, instruction: Instruction, kind: Type) -> str:
        op, operands, detail = instruction.op, instruction.operands, instruction.detail
        if op in _BINARY:
            return _binary(op, *operands)
        if op in _INTRINSICS:
            return self._call(f"llvm.{_INTRINSICS[op]}.{overload_suffix(kind)}", kind, operands)
        match op, detail:
            case "get", _:
                return f"load {type_text(kind)}, ptr {value_text(operands[0])}"
            case "offset", _:
                size = self._target.word_bytes if detail is None else detail
                return f"getelementptr [{size} x i8], {typed(operands[0])}, {typed(operands[1])}"
            case "load", int() | None:
                return self._load(kind, operands[0], detail or kind.lanes, *operands[1:])
            case "load", "unaligned":
                return f"load volatile {type_text(kind)}, {typed(operands[0])}, align 1"
            case "splat", _:
                first = self.temporary(
                    kind, f"insertelement {type_text(kind)} poison, {typed(operands[0])}, i32 0"
                )
                return _shuffle(first, first, [0] * kind.lanes)
            case "max" | "min", _:
                a, b = operands
                takes_b = self.temporary(
                    Type(BOOL.dtype, kind.lanes), _binary("less", *((a, b) if op == "max" else (b, a)))
                )
                return f"select {typed(takes_b)}, {typed(b)}, {typed(a)}"
            case "select", _:
                return f"select {', '.join(map(typed, operands))}"
            case "neg", _:
                return f"fneg {typed(operands[0])}"
            case "cast", _:
                return self._cast(operands[0], kind)
            case "nearest", _:
                return self._nearest(operands[0], kind)
            case "reinterpret", _:
                return f"bitcast {typed(operands[0])} to {type_text(kind)}"
            case "extract" | "insert", _:
                return f"{op}element {', '.join(map(typed, operands))}, i32 {detail}"
            case "shuffle", tuple():
                return _shuffle(operands[0], operands[-1], detail)
            case "variable", _:
                return f"alloca {type_text(kind)}"
            case "stack", int():
                return f"alloca [{detail} x i8], align 16"
            case "table", tuple():
                name = f"@{self._function_name}.table{next(self._temporaries)}"
                word = f"i{8 * self._target.word_bytes}"
                words = ", ".join(f"{word} {entry}" for entry in detail)
                self._module_lines[f"{name} = private constant [{len(detail)} x {word}] [{words}]"] = None
                return f"getelementptr i8, ptr {name}, i64 0"
            case "atomic_load", _:
                return f"load atomic {type_text(kind)}, {typed(operands[0])} {self._atomically}"
            case "atomic_add", _:
                return f"atomicrmw add {typed(operands[0])}, {typed(operands[1])} seq_cst"
            case "call" | "call_c", str():
                return self._call(detail, kind, operands, is_external=op == "call_c")
            case "call", None:
                return _indirect_call(type_text(kind), operands)
        raise NotImplementedError(f"{op} has no LLVM spelling")

    def _effect(self, instruction: Instruction) -> str:
        op, operands, detail = instruction.op, instruction.operands, instruction.detail
        match op, detail:
            case "set", _:
                return f"store {typed(operands[1])}, ptr {value_text(operands[0])}"
            case "store", int() | None:
                return self._store(operands[0], operands[1], detail or operands[1].type.lanes, *operands[2:])
            case "atomic_store", _:
                return f"store atomic {typed(operands[1])}, {typed(operands[0])} {self._atomically}"
            case "finish", _:
                # An empty statement that claims to read the values. It emits nothing and needs no assembler.
                held, constraints = self._in_registers(operands)
                return f'call void asm sideeffect "", "{constraints}"({", ".join(held)})'
            case "prefetch", _:
                for_reading, into_second_level, as_data = (
                    Immediate(flag, Type(_INT32)) for flag in (0, 2, 1)
                )
                return self._call(
                    "llvm.prefetch.p0", None, (operands[0], for_reading, into_second_level, as_data)
                )
            case "call", str():
                return self._call(detail, None, operands)
            case "call", None:
                return _indirect_call("void", operands)
        raise NotImplementedError(f"{op} has no LLVM spelling")

    def _in_registers(self, values: Sequence[Value]) -> tuple[list[str], str]:
        """As many as can each have a register, and their constraints. LLVM ends the process at any more."""
        registers = family_of(self._target).registers_for(values[0].type, self._target)
        if registers is None:
            return [], ""
        held = values[: registers.available]
        operands = [self._as_scalable(value) if registers.scalable else typed(value) for value in held]
        return operands, ",".join(registers.constraint for _ in held)

    def _as_scalable(self, vector: Value) -> str:
        """In a type of as many registers. LLVM counts their length in units of 64 bits, and it is 128."""
        kind = vector.type
        lanes = kind.lanes // 2
        scalable = f"<vscale x {lanes} x {type_text(kind.scalar)}>"
        name = f"llvm.vector.insert.nxv{lanes}{overload_suffix(kind.scalar)}.{overload_suffix(kind)}"
        self._module_lines[f"declare {scalable} @{name}({scalable}, {type_text(kind)}, i64)"] = None
        inserted = self.temporary(kind, f"call {scalable} @{name}({scalable} poison, {typed(vector)}, i64 0)")
        return f"{scalable} {value_text(inserted)}"

    def _call(
        self, name: str, result: Type | None, operands: Sequence[Value], is_external: bool = False
    ) -> str:
        returns = type_text(result) if result else "void"
        if is_external or name.startswith("llvm."):
            parameters = ", ".join(type_text(operand.type) for operand in operands)
            self._module_lines[f"declare {returns} @{name}({parameters})"] = None
        return f"call {returns} @{name}({', '.join(map(typed, operands))})"

    def _cast(self, value: Value, kind: Type) -> str:
        source, result = value.type.dtype, kind.dtype
        if result.kind == "b":
            return f"{'fcmp une' if source.kind == 'f' else 'icmp ne'} {typed(value)}, zeroinitializer"
        if source.kind == "f" and result.kind != "f":
            if result.itemsize < 4:
                return self._cast(
                    self.temporary(Type(_INT32, kind.lanes), self._cast(value, Type(_INT32, kind.lanes))),
                    kind,
                )
            if kind.lanes > 1 and result.kind == "i" and not family_of(self._target).truncates_vectors:
                return self._truncate_by_rounding(value, kind)
            # A value out of range would be poison, which LLVM may let spread into control flow.
            converted = f"{'fptosi' if result.kind == 'i' else 'fptoui'} {typed(value)} to {type_text(kind)}"
            return f"freeze {typed(self.temporary(kind, converted))}"
        if source.kind == "f":
            op = "fpext" if source.itemsize < result.itemsize else "fptrunc"
        elif result.kind == "f":
            op = "sitofp" if source.kind == "i" else "uitofp"
        elif source.kind == "b" or source.itemsize < result.itemsize:
            op = "sext" if source.kind == "i" else "zext"
        else:
            op = "trunc" if source.itemsize > result.itemsize else "bitcast"
        return f"{op} {typed(value)} to {type_text(kind)}"

    def _nearest(self, real: Value, kind: Type) -> str:
        return self._call(f"llvm.lrint.{overload_suffix(kind)}.{overload_suffix(real.type)}", kind, [real])

    def _truncate_by_rounding(self, real: Value, kind: Type) -> str:
        """The nearest integer, moved back by one where it lies further from zero."""
        suffix, truth = overload_suffix(real.type), Type(BOOL.dtype, kind.lanes)
        nearest = self.temporary(kind, self._nearest(real, kind))
        magnitudes = [
            self.temporary(real.type, self._call(f"llvm.fabs.{suffix}", real.type, [x]))
            for x in (real, self.temporary(real.type, self._cast(nearest, real.type)))
        ]
        overshot = self.temporary(truth, _binary("less", *magnitudes))
        sign = self.temporary(
            kind, _binary("shift_right", nearest, Immediate(8 * kind.dtype.itemsize - 1, kind))
        )
        step = self.temporary(kind, _binary("or", sign, Immediate(1, kind)))
        nearer = self.temporary(kind, _binary("sub", nearest, step))
        return f"select {typed(overshot)}, {typed(nearer)}, {typed(nearest)}"

    def _load(self, kind: Type, pointer: Value, count: int, mask: Value | None = None) -> str:
        if kind.dtype.kind == "b":
            stored = Type(np.dtype(np.uint8), kind.lanes)
            return self._cast(self.temporary(stored, self._load(stored, pointer, count, mask)), kind)
        if count == kind.lanes and mask is None:
            # Volatile only to keep loads in their order: LLVM would move them up and spill the tile.
            return f"load volatile {type_text(kind)}, {typed(pointer)}, align {kind.dtype.itemsize}"
        if mask or self._target.masked_memory:
            name = f"llvm.masked.load.{overload_suffix(kind)}.p0"
            return self._call(name, kind, (pointer, mask or _first_lanes(count, kind), Immediate(0, kind)))
        part = f"<{count} x {type_text(kind.scalar)}>"
        loaded = self.temporary(kind, f"load {part}, {typed(pointer)}, align {kind.dtype.itemsize}")
        lanes = Immediate(tuple(min(lane, count) for lane in range(kind.lanes)), Type(_INT32, kind.lanes))
        return f"shufflevector {part} {value_text(loaded)}, {part} zeroinitializer, {typed(lanes)}"

    def _store(self, pointer: Value, value: Value, count: int, mask: Value | None = None) -> str:
        kind = value.type
        if kind.dtype.kind == "b":
            stored = Type(np.dtype(np.uint8), kind.lanes)
            return self._store(pointer, self.temporary(stored, self._cast(value, stored)), count, mask)
        if mask or count < kind.lanes:
            # With one lane in its mask, LLVM 22 drops a narrowing before the store and writes the wide value.
            if mask or (self._target.masked_memory and count > 1):
                name = f"llvm.masked.store.{overload_suffix(kind)}.p0"
                return self._call(name, None, (value, pointer, mask or _first_lanes(count, kind)))
            text = (
                _shuffle(value, value, range(count)) if count > 1 else f"extractelement {typed(value)}, i32 0"
            )
            value = self.temporary(Type(kind.dtype, count), text)
        return f"store {typed(value)}, {typed(pointer)}, align {kind.dtype.itemsize}"


def _binary(op: str, left: Value, right: Value) -> str:
    spelling = _BINARY[op][{"f": 0, "i": 1}.get(left.type.dtype.kind, 2)]
    return f"{spelling} {typed(left)}, {value_text(right)}"


def _indirect_call(result: str, operands: Sequence[Value]) -> str:
    return f"call {result} {value_text(operands[0])}({', '.join(map(typed, operands[1:]))})"


def _shuffle(first: Value, second: Value, lanes: Sequence[int]) -> str:
    order = Immediate(tuple(lanes), Type(_INT32, len(lanes)))
    return f"shufflevector {typed(first)}, {typed(second)}, {typed(order)}"


def _first_lanes(count: int, kind: Type) -> Immediate:
    return Immediate(tuple(lane < count for lane in range(kind.lanes)), Type(BOOL.dtype, kind.lanes))
