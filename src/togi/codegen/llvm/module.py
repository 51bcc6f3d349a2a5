"""Loop IR functions as the text of an LLVM module."""

import itertools
from collections.abc import Iterable

from togi.codegen.families import family_of
from togi.codegen.llvm.instructions import InstructionWriter
from togi.codegen.llvm.spelling import type_text, typed, value_text
from togi.codegen.llvm.stand_ins import stand_ins
from togi.codegen.llvm.words import with_narrow_words
from togi.codegen.loops.ir import BOOL, POINTER, For, Function, If, Instruction, Repeat, Statement, Switch
from togi.targets import Target


def module_text(functions: Iterable[Function], target: Target) -> str:
    module_lines: dict[str, None] = {}
    if target.word_bytes == 4:
        functions = map(with_narrow_words, functions)
    definitions = [_FunctionWriter(function, target, module_lines).text() for function in functions]
    attributes = f'nounwind noinline "no-builtins" {family_of(target).attributes(target)}'
    definitions += stand_ins(target, module_lines)
    return "\n".join([*definitions, *module_lines, f"attributes #0 = {{ {attributes} }}", ""])


class _FunctionWriter:
    def __init__(self, function: Function, target: Target, module_lines: dict[str, None]) -> None:
        self._function = function
        self._instructions = InstructionWriter(function.name, target, module_lines)
        self._line = self._instructions.lines.append
        self._labels = (f"b{number}" for number in itertools.count())
        self._label = ""
        self._exits: list[str] = []

    def text(self) -> str:
        function = self._function
        self._start(next(self._labels))
        self._block(function.body)
        self._line("unreachable" if function.result else "ret void")
        parameters = ", ".join(
            f"ptr noalias {value_text(p)}" if p.type == POINTER and function.disjoint_pointers else typed(p)
            for p in function.parameters
        )
        linkage = "dso_local" if function.exported else "internal"
        returns = type_text(function.result) if function.result else "void"
        body = "\n".join(line if line.endswith(":") else "  " + line for line in self._instructions.lines)
        return f"define {linkage} {returns} @{function.name}({parameters}) #0 {{\n{body}\n}}\n"

    def _block(self, statements: list[Statement]) -> None:
        for statement in statements:
            match statement:
                case Instruction(op="leave_if", operands=(condition,)):
                    stay = next(self._labels)
                    self._line(f"br {typed(condition)}, label %{self._exits[-1]}, label %{stay}")
                    self._start(stay)
                case Instruction(op="return", operands=operands):
                    self._line(f"ret {typed(operands[0]) if operands else 'void'}")
                    self._start(next(self._labels))
                case Instruction():
                    self._instructions.write(statement)
                case For():
                    self._for(statement)
                case Repeat(body):
                    top, after = next(self._labels), next(self._labels)
                    self._line(f"br label %{top}")
                    self._exits.append(after)
                    self._arm(top, body, top)
                    self._start(self._exits.pop())
                case If(condition, body, otherwise):
                    taken, not_taken, after = itertools.islice(self._labels, 3)
                    self._line(f"br {typed(condition)}, label %{taken}, label %{not_taken}")
                    self._arm(taken, body, after)
                    self._arm(not_taken, otherwise, after)
                    self._start(after)
                case Switch(selector, cases):
                    after, *arms = itertools.islice(self._labels, len(cases) + 1)
                    kind = type_text(selector.type)
                    table = " ".join(f"{kind} {number}, label %{arm}" for number, arm in enumerate(arms))
                    self._line(f"switch {typed(selector)}, label %{after} [{table}]")
                    for arm, body in zip(arms, cases, strict=True):
                        self._arm(arm, body, after)
                    self._start(after)

    def _for(self, loop: For) -> None:
        """The test is at the bottom, with one more before the first pass."""
        before, top, bottom, after = self._label, *itertools.islice(self._labels, 3)
        kind, counter, end = type_text(loop.counter.type), value_text(loop.counter), value_text(loop.end)
        entered = self._instructions.temporary(BOOL, f"icmp slt {typed(loop.begin)}, {end}")
        self._line(f"br {typed(entered)}, label %{top}, label %{after}")
        self._start(top)
        self._line(
            f"{counter} = phi {kind} [{value_text(loop.begin)}, %{before}], [{counter}.next, %{bottom}]"
        )
        self._block(loop.body)
        self._line(f"br label %{bottom}")
        self._start(bottom)
        self._line(f"{counter}.next = add nsw {kind} {counter}, {loop.step}")
        again = self._instructions.temporary(BOOL, f"icmp slt {kind} {counter}.next, {end}")
        self._line(f"br {typed(again)}, label %{top}, label %{after}")
        self._start(after)

    def _arm(self, label: str, body: list[Statement], following: str) -> None:
        self._start(label)
        self._block(body)
        self._line(f"br label %{following}")

    def _start(self, label: str) -> None:
        self._label = label
        self._line(f"{label}:")
