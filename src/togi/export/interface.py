"""The functions that a library's header declares, as LLVM IR, so that making one needs no C compiler."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum

from togi.export.declaration import Declaration, shape_of
from togi.export.lineup import Lineup
from togi.export.objects import bytes_constant
from togi.export.state import state_bytes, state_functions
from togi.export.variant import Variant
from togi.runtime import abi
from togi.runtime.abi import Context, Team

_NO_VARIANT = -1
_PROBED = 1 << 31
"""Set in the remembered features, so that a CPU with none is not asked again."""
_ASKING = 1
"""Remembered while one thread asks. Others wait, since a probe may borrow a signal handler."""


class Status(IntEnum):
    OK = 0
    UNSUPPORTED_CPU = 1
    BAD_ARENA = 2
    FIRST_CHECK = 16
    """The status of the model's first run-time check. The others follow."""


def arena_alignment(variants: Sequence[Variant]) -> int:
    return max(variant.embedding.alignment for variant in variants)


def weights_symbol(prefix: str) -> str:
    return f"{prefix}_weights"


def interface_text(
    prefix: str, model: Declaration, lineup: Lineup, variants: Sequence[Variant], tables: Sequence[int]
) -> str:
    """`tables` says where each variant's part of the weights starts."""
    return _InterfaceWriter(prefix, model, lineup, variants, tables).text()


class _InterfaceWriter:
    def __init__(
        self,
        prefix: str,
        model: Declaration,
        lineup: Lineup,
        variants: Sequence[Variant],
        tables: Sequence[int],
    ) -> None:
        self._prefix, self._model, self._lineup = prefix, model, lineup
        self._variants, self._tables = variants, tables
        self._word = f"i{8 * lineup.baseline.word_bytes}"
        self._features = sorted({name for target in lineup.targets for name in lineup.needs(target)})
        self._alignment = arena_alignment(variants)
        self._state_bytes = state_bytes(model.variables, self._alignment)
        self._first_check = len(model.program.inputs) + len(model.program.outputs)
        self._strings: dict[str, str] = {}

    def text(self) -> str:
        parts = [
            *(self._present_features(), self._choice(), self._target(), self._missing_feature()),
            *(self._place(), self._input(), self._output(), self._output_extent()),
            *(self._run(), self._run_with(), self._message(), self._team_init(), self._serve()),
            *(self._reset(), state_functions(self._model) if self._state_bytes else ()),
        ]
        lines = [line for part in parts for line in part]
        lines += [f"@{weights_symbol(self._prefix)} = external hidden constant i8"]
        lines += [f"declare hidden {self._word} @{variant.run}(ptr)" for variant in self._variants]
        lines += [f"declare hidden void @{v.serve}(ptr, {self._word})" for v in self._variants if v.serve]
        for text, name in self._strings.items():
            encoded = text.encode(errors="replace") + b"\0"
            lines.append(f"{name} = private constant {bytes_constant(encoded)}, align 1")
        return "\n".join([*lines, 'attributes #0 = { nounwind noinline "no-builtins" }', ""])

    def _string(self, text: str) -> str:
        return "ptr " + self._strings.setdefault(text, f"@text{len(self._strings)}")

    def _public(self, result: str, name: str, parameters: str = "") -> str:
        return f"define dso_local {result} @{self._prefix}_{name}({parameters}) #0 {{"

    def _mask(self, variant: Variant) -> int:
        return sum(1 << self._features.index(name) for name in self._lineup.needs(variant.target))

    def _for_variant(self, case: Callable[[int, Variant], Sequence[str]], otherwise: str) -> Iterator[str]:
        """Ends a function with the lines for the chosen variant."""
        yield "%variant = call i32 @chosen_variant()"
        cases = {number: case(number, variant) for number, variant in enumerate(self._variants)}
        yield from _switch("variant", cases, otherwise)

    def _present_features(self) -> Iterator[str]:
        """A bit for each of `_features`. Asking is slow in a virtual machine, so the answer is kept."""
        if not self._features:
            yield "define internal i32 @present_features() #0 {\nret i32 0\n}"
            return
        probe = self._lineup.probe
        yield probe.definitions
        yield "define internal i32 @ask_cpu() #0 {"
        yield probe.reading
        found = str(_PROBED)
        for bit, name in enumerate(self._features):
            has = "true"
            for word, mask in probe.masks[name].items():
                yield f"%{word}.{bit} = and i32 %{word}, {mask}"
                yield f"%{word}.{bit}.whole = icmp eq i32 %{word}.{bit}, {mask}"
                yield f"%{word}.{bit}.has = and i1 {has}, %{word}.{bit}.whole"
                has = f"%{word}.{bit}.has"
            yield f"%bit{bit} = select i1 {has}, i32 {1 << bit}, i32 0"
            yield f"%found{bit} = or i32 {found}, %bit{bit}"
            found = f"%found{bit}"
        yield f"ret i32 {found}\n}}"
        yield f"""
            @remembered = internal global i32 0
            define internal i32 @present_features() #0 {{
              br label %look
            look:
              %known = load atomic i32, ptr @remembered monotonic, align 4
              switch i32 %known, label %done [i32 0, label %claim  i32 {_ASKING}, label %look]
            claim:
              %exchange = cmpxchg ptr @remembered, i32 0, i32 {_ASKING} monotonic monotonic
              %is_first = extractvalue {{ i32, i1 }} %exchange, 1
              br i1 %is_first, label %ask, label %look
            ask:
              %found = call i32 @ask_cpu()
              store atomic i32 %found, ptr @remembered monotonic, align 4
              br label %look
            done:
              ret i32 %known
            }}"""

    def _choice(self) -> Iterator[str]:
        yield "define internal i32 @chosen_variant() #0 {"
        yield "%present = call i32 @present_features()"
        best = str(_NO_VARIANT)
        for number, variant in reversed([*enumerate(self._variants)]):
            yield f"%part{number} = and i32 %present, {self._mask(variant)}"
            yield f"%runs{number} = icmp eq i32 %part{number}, {self._mask(variant)}"
            yield f"%best{number} = select i1 %runs{number}, i32 {number}, i32 {best}"
            best = f"%best{number}"
        yield f"ret i32 {best}\n}}"

    def _target(self) -> Iterator[str]:
        yield self._public("ptr", "target")
        yield from self._for_variant(lambda _, v: [f"ret {self._string(v.target.name)}"], "ret ptr null")

    def _missing_feature(self) -> Iterator[str]:
        """Counts through those that the least demanding variant needs."""
        yield self._public("ptr", "missing_feature", "i32 %index")
        yield "%present = call i32 @present_features()"
        seen, found = "0", "ptr null"
        for name in self._lineup.needs(self._variants[-1].target):
            bit = self._features.index(name)
            yield f"%flag{bit} = and i32 %present, {1 << bit}"
            yield f"%lacks{bit} = icmp eq i32 %flag{bit}, 0"
            yield f"%is_next{bit} = icmp eq i32 %index, {seen}"
            yield f"%is_it{bit} = and i1 %lacks{bit}, %is_next{bit}"
            yield f"%found{bit} = select i1 %is_it{bit}, {self._string(name)}, {found}"
            yield f"%step{bit} = zext i1 %lacks{bit} to i32"
            yield f"%seen{bit} = add i32 {seen}, %step{bit}"
            seen, found = f"%seen{bit}", f"ptr %found{bit}"
        yield f"ret {found}\n}}"

    def _place(self) -> Iterator[str]:
        """`@place(arena, n)` finds the nth of the program's inputs and then its results."""
        word = self._word
        rows = [(*variant.embedding.inputs, *variant.embedding.results) for variant in self._variants]
        entries = ", ".join(f"{word} {self._state_bytes + offset}" for row in rows for offset in row)
        yield f"""
            @offsets = private constant [{sum(map(len, rows))} x {word}] [{entries}]
            define internal ptr @place(ptr %arena, i32 %number) #0 {{
              %variant = call i32 @chosen_variant()
              %runs = icmp ne i32 %variant, {_NO_VARIANT}
              %row = select i1 %runs, i32 %variant, i32 0
              %entry = getelementptr [{len(rows[0])} x {word}], ptr @offsets, i32 %row, i32 %number
              %offset = load {word}, ptr %entry
              %place = getelementptr i8, ptr %arena, {word} %offset
              ret ptr %place
            }}"""

    def _input(self) -> Iterator[str]:
        return self._tensor("input", 0, len(self._model.inputs))

    def _output(self) -> Iterator[str]:
        return self._tensor("output", len(self._model.program.inputs), len(self._model.outputs))

    def _tensor(self, name: str, first: int, count: int) -> Iterator[str]:
        yield self._public("ptr", name, "ptr %arena, i32 %index")
        yield f"""
              %exists = icmp ult i32 %index, {count}
              br i1 %exists, label %find, label %none
            find:
              %number = add i32 %index, {first}
              %place = call ptr @place(ptr %arena, i32 %number)
              ret ptr %place
            none:
              ret ptr null
            }}"""

    def _output_extent(self) -> Iterator[str]:
        model, program = self._model, self._model.program
        first_count = self._first_check + len(program.checks)
        counts = {place: first_count + number for number, place in enumerate(program.counted)}

        def extent(index: int, axis: int, bound: int) -> list[str]:
            if (index, axis) not in counts:
                return [f"ret i64 {bound}"]
            return [
                f"%place{axis} = call ptr @place(ptr %arena, i32 {counts[index, axis]})",
                f"%count{axis} = load i64, ptr %place{axis}",
                f"ret i64 %count{axis}",
            ]

        for index, spec in enumerate(model.outputs):
            yield f"define internal i64 @extent{index}(ptr %arena, i32 %axis) #0 {{"
            axes = {axis: extent(index, axis, bound) for axis, bound in enumerate(shape_of(spec))}
            yield from _switch("axis", axes, "ret i64 -1")
        yield self._public("i64", "output_extent", "ptr %arena, i32 %index, i32 %axis")
        outputs = {
            n: [f"%extent{n} = call i64 @extent{n}(ptr %arena, i32 %axis)", f"ret i64 %extent{n}"]
            for n in range(len(model.outputs))
        }
        yield from _switch("index", outputs, "ret i64 -1")

    def _reset(self) -> Iterator[str]:
        yield self._public("void", "reset", "ptr %arena")
        yield from ["call void @reset_state(ptr %arena)"] * bool(self._state_bytes)
        yield "ret void\n}"

    def _run(self) -> Iterator[str]:
        yield self._public("i32", "run", "ptr %arena")
        yield f"%status = call i32 @{self._prefix}_run_with(ptr %arena, ptr null)"
        yield "ret i32 %status\n}"

    def _run_with(self) -> Iterator[str]:
        word = self._word
        yield from self._verdict()
        yield self._public("i32", "run_with", "ptr %arena, ptr %team")
        yield f"""
              %context = alloca [{abi.CONTEXT_WORDS} x {word}]
              %address = ptrtoint ptr %arena to {word}
              %excess = and {word} %address, {self._alignment - 1}
              %is_aligned = icmp eq {word} %excess, 0
              %exists = icmp ne ptr %arena, null
              %is_good = and i1 %is_aligned, %exists
              br i1 %is_good, label %start, label %refuse
            refuse:
              ret i32 {Status.BAD_ARENA}
            start:"""
        yield f"%working = getelementptr i8, ptr %arena, {word} {self._state_bytes}"
        given = {Context.ARENA: "ptr %working", Context.TEAM: "ptr %team"}
        for name in Context:
            yield f"%{name.name} = getelementptr {word}, ptr %context, i32 {name}"
            yield f"store volatile {given.get(name, 'ptr null')}, ptr %{name.name}"

        def run(number: int, variant: Variant) -> list[str]:
            table = f"getelementptr (i8, ptr @{weights_symbol(self._prefix)}, {word} {self._tables[number]})"
            return [
                f"store ptr {table}, ptr %{Context.WEIGHTS.name}",
                *["call void @load_state(ptr %arena)"] * bool(self._state_bytes),
                f"call {word} @{variant.run}(ptr %context)",
                f"%status{number} = call i32 @verdict(ptr %arena)",
                f"ret i32 %status{number}",
            ]

        yield from self._for_variant(run, f"ret i32 {Status.UNSUPPORTED_CPU}")

    def _verdict(self) -> Iterator[str]:
        """The status of the first check that failed. If none did, the variables move on."""
        model = self._model
        yield "define internal i32 @verdict(ptr %arena) #0 {"
        status = f"i32 {Status.OK}"
        for n in reversed(range(len(model.program.checks))):
            yield f"%place{n} = call ptr @place(ptr %arena, i32 {self._first_check + n})"
            yield f"%flag{n} = load i8, ptr %place{n}"
            yield f"%failed{n} = icmp ne i8 %flag{n}, 0"
            yield f"%status{n} = select i1 %failed{n}, i32 {Status.FIRST_CHECK + n}, {status}"
            status = f"i32 %status{n}"
        if self._state_bytes:
            yield f"%is_ok = icmp eq {status}, {Status.OK}"
            yield "br i1 %is_ok, label %keep, label %done"
            yield "keep:\ncall void @keep_state(ptr %arena)\nbr label %done\ndone:"
        yield f"ret {status}\n}}"

    def _message(self) -> Iterator[str]:
        messages: dict[int, str] = {
            Status.OK: "No error.",
            Status.UNSUPPORTED_CPU: "This CPU lacks a feature that the model's code needs.",
            Status.BAD_ARENA: f"The arena is null, or not aligned to {self._alignment} bytes.",
        }
        messages |= {
            Status.FIRST_CHECK + n: check.message for n, check in enumerate(self._model.program.checks)
        }
        yield self._public("ptr", "message", "i32 %status")
        cases = {status: [f"ret {self._string(message)}"] for status, message in messages.items()}
        yield from _switch("status", cases, f"ret {self._string('Unknown status.')}")

    def _team_init(self) -> Iterator[str]:
        """The executor clears the counters itself."""
        yield self._public("void", "team_init", "ptr %team, i32 %threads, ptr %give_way")
        yield "%count = inttoptr i32 %threads to ptr"
        given = {
            Team.THREADS: "ptr %count",
            Team.SPIN_TICKS: f"{self._word} {abi.SPIN_TICKS}",
            Team.YIELD: "ptr %give_way",
        }
        for name in (name for name in Team if name < Team.COUNTERS and self._lineup.baseline.atomics):
            yield f"%{name.name} = getelementptr {self._word}, ptr %team, i32 {name}"
            yield f"store volatile {given.get(name, 'ptr null')}, ptr %{name.name}"
        yield "ret void\n}"

    def _serve(self) -> Iterator[str]:
        word = self._word
        yield self._public("void", "serve", "ptr %team, i32 %thread")
        yield f"%number = {'bitcast' if word == 'i32' else 'zext'} i32 %thread to {word}"

        def serve(_: int, variant: Variant) -> list[str]:
            calls = [f"call void @{variant.serve}(ptr %team, {word} %number)"] if variant.serve else []
            return [*calls, "ret void"]

        yield from self._for_variant(serve, "ret void")


def _switch(selector: str, cases: Mapping[int, Sequence[str]], otherwise: str) -> Iterator[str]:
    """Ends a function. Every case returns."""
    table = " ".join(f"i32 {value}, label %case{value}" for value in cases)
    yield f"switch i32 %{selector}, label %otherwise [{table}]"
    for value, lines in cases.items():
        yield f"case{value}:"
        yield from lines
    yield f"otherwise:\n{otherwise}\n}}"
