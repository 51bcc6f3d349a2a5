"""The one tester for generated code. It calls the raw entry point on fenced memory and asks the evaluator.

A stray access kills the process. `pytest -v` then names the case.
"""

import ctypes
import mmap
from dataclasses import replace
from unittest import mock

import numpy as np

from togi import host
from togi.codegen.llvm.module import module_text
from togi.compiler import compile_program
from togi.runtime import abi
from togi.runtime.abi import Context, Status
from togi.runtime.engine import cut_to_counts
from togi.runtime.workers import Workers, new_team
from togi.runtime.workspace import Measures
from togi.schedule import default_schedule
from togi.targets import Core, resolve_target, x86
from togi.tensor import Placeholder, Program, evaluate
from togi.tensor.extent import evaluated
from togi.tensor.traversal import topological_order

LEVELS = [name for name, features in x86.LEVELS.items() if features <= host.cpu_features()]
"""The x86 levels that this CPU runs."""


_EMULATED = "emulated."


def _with_sixteen_lanes(name, extensions):
    """The shape of code that AVX-512 gets, for any CPU: LLVM splits vectors that are too wide."""
    real = x86.x86_target(name, x86.LEVELS["x86-64-v4"] | extensions, Core())
    if real.features <= host.cpu_features():
        return real
    dot_products = tuple(replace(dot, intrinsic=_EMULATED + dot.intrinsic) for dot in real.dot_products)
    wide = {"vector_bytes": 64, "vector_registers": 32, "masked_memory": True, "dot_products": dot_products}
    return replace(resolve_target(LEVELS[-1]), name=name, **wide)


def _emulation(dot, lanes):
    """A function in LLVM IR with the meaning of a dot-product instruction."""
    count = lanes * dot.group
    sums, products = f"<{lanes} x i32>", f"<{count} x i32>"
    parameters, lines = [f"{sums} %start"] * dot.accumulates, []
    for name, dtype in ("left", dot.left), ("right", dot.right):
        parameters.append(f"<{count} x i{8 * dtype.itemsize}> %{name}")
        lines.append(
            f"%wide_{name} = {'sext' if dtype.kind == 'i' else 'zext'} {parameters[-1]} to {products}"
        )
    lines.append(f"%products = mul {products} %wide_left, %wide_right")
    total = "%start" if dot.accumulates else "zeroinitializer"
    for n in range(dot.group):
        places = ", ".join(f"i32 {place}" for place in range(n, count, dot.group))
        lines.append(f"%part{n} = shufflevector {products} %products, {products} poison, {sums} <{places}>")
        lines.append(f"%total{n} = add {sums} {total}, %part{n}")
        total = f"%total{n}"
    header = f"define internal {sums} @{dot.intrinsic}({', '.join(parameters)}) #0 {{"
    return "\n".join([header, *lines, f"ret {sums} {total}", "}", ""])


TARGETS = [
    *(resolve_target(name) for name in LEVELS if name != "x86-64-v4"),
    _with_sixteen_lanes("sixteen-lanes", set()),
]
INTEGER_TARGETS = [*TARGETS, _with_sixteen_lanes("sixteen-lanes-vnni", {"avx512vnni"})]
if "avxvnni" in host.cpu_features():
    INTEGER_TARGETS.append(x86.x86_target("avxvnni", x86.LEVELS["x86-64-v3"] | {"avxvnni"}, Core()))

_NO_ACCESS = 0
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class _Fenced:
    """Garbage between two pages that fault. It touches one of them, and guard bytes lead to the other."""

    def __init__(self, size, garbage, at_end):
        page = mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, (size // page + 3) * page), np.uint8)
        self._open, self._garbage = pages[page:-page], garbage
        self._open[:] = garbage
        start = self._open.size - size if at_end else 0
        self.bytes = self._open[start : start + size]
        self.address = self._open.ctypes.data + start
        self._guard = self._open[:start] if at_end else self._open[size:]
        for fence in pages[:page], pages[-page:]:
            assert _mprotect(fence.ctypes.data, page, _NO_ACCESS) == 0

    def freeze(self, array):
        self.bytes[:] = np.frombuffer(array.tobytes(), np.uint8)
        assert _mprotect(self._open.ctypes.data, self._open.size, mmap.PROT_READ) == 0

    @property
    def intact(self):
        return bool((self._guard == self._garbage).all())


class Inference:
    """One call of an artifact, with each region fenced, and with the inputs and the weights read-only."""

    def __init__(self, artifact, inputs, threads=1, garbage=0xFF, at_end=True):
        self._artifact, self._threads = artifact, threads
        self._regions = {}

        def fenced(name, size):
            self._regions[name] = _Fenced(size, garbage, at_end)
            return self._regions[name]

        def frozen(name, array):
            fenced(name, array.nbytes).freeze(array)
            return self._regions[name].address

        measures = Measures.of(artifact, inputs[: len(artifact.inputs)])
        self._counted = artifact.sizes.counted if artifact.sizes else ()
        reports = [((), np.dtype(bool))] * len(artifact.checks) + [((), np.dtype(np.int64))] * len(
            self._counted
        )
        results = [*measures.outputs, *reports]
        outputs = [
            fenced(f"output {number}", int(np.prod(shape)) * dtype.itemsize)
            for number, (shape, dtype) in enumerate(results)
        ]
        self._results = [
            region.bytes.view(dtype).reshape(shape)
            for region, (shape, dtype) in zip(outputs, results, strict=True)
        ]
        self.input_pointers = np.uint64([frozen(f"input {n}", array) for n, array in enumerate(inputs)])
        self.output_pointers = np.uint64([region.address for region in outputs])
        self.context = np.zeros(abi.CONTEXT_WORDS, np.uint64)
        self.context[Context.WEIGHTS] = frozen("weights", artifact.weights)
        working_bytes = measures.arena_bytes + threads * measures.scratch_bytes
        self.context[Context.DIMENSIONS] = frozen("sizes", measures.table)
        self.context[Context.ARENA] = fenced("arena and scratch", working_bytes).address
        self.context[Context.INPUTS] = self.input_pointers.ctypes.data
        self.context[Context.OUTPUTS] = self.output_pointers.ctypes.data

    @property
    def outputs(self):
        outputs, counts = (
            self._results[: len(self._artifact.outputs)],
            self._results[::-1][: len(self._counted)],
        )
        return cut_to_counts(outputs, self._counted, np.array(counts[::-1]))

    @property
    def arena(self):
        return self._regions["arena and scratch"].bytes

    @property
    def failed_checks(self):
        flags = self._results[len(self._artifact.outputs) :]
        return [message for message, flag in zip(self._artifact.checks, flags, strict=False) if flag]

    def run(self):
        code = host.ExecutableMemory(self._artifact.code)
        symbols = self._artifact.symbols

        def call(name, result, *words):
            parameters = [ctypes.c_uint64] * len(words)
            return host.generated_function(code.address + symbols[name], result, *parameters)(*words)

        team = new_team(len(self._artifact.kernels), self._threads)
        workers = Workers(lambda *words: call(abi.SERVE, None, *words), team, self._threads)
        workers.start(owner=self)
        self.context[Context.TEAM] = workers.address if self._threads > 1 else 0
        try:
            status = call(abi.RUN, ctypes.c_int64, self.context.ctypes.data)
        finally:
            workers.stop()
        assert [name for name, region in self._regions.items() if not region.intact] == []
        return Status(status)


def program_of(*outputs):
    """The program whose inputs are the placeholders that `outputs` depend on."""
    inputs = tuple(t for t in topological_order(outputs) if isinstance(t, Placeholder))
    dimensions = sorted({symbol for tensor in inputs for symbol in tensor.symbols}, key=lambda s: s.serial)
    return Program(inputs, outputs, dimensions=tuple(dimensions))


def drawn(random, shape, dtype=np.float32):
    """Integers of the whole range, or floats that are small whole numbers and so sum exactly in any order."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    return np.asarray(
        random.integers(-3, 4, shape) if dtype.kind == "f" else random.integers(0, 2, shape), dtype
    )


def drawn_feeds(program, seed=0, lengths=None):
    """`lengths` are the values of the free dimensions, by default their examples."""
    random = np.random.default_rng(seed)
    lengths = lengths or {symbol: symbol.example for symbol in program.dimensions}
    return {t: drawn(random, [evaluated(n, lengths) for n in t.shape], t.dtype) for t in program.inputs}


def compile_finely(program, target, scheduler=default_schedule, choices=None):
    """Compiles as if sharing work were free, so that even a tiny kernel is cut into chunks."""
    emulated = (dot for dot in target.dot_products if dot.intrinsic.startswith(_EMULATED))
    library = "".join(_emulation(dot, target.lanes) for dot in emulated)
    with (
        mock.patch("togi.codegen.tasks._CHUNK_CYCLES", 1),
        mock.patch("togi.codegen.module_text", lambda *arguments: module_text(*arguments) + library),
    ):
        return compile_program(program, target, scheduler, choices=choices)


def run_generated(program, feeds, target, scheduler=default_schedule, choices=None):
    return run_fenced(
        compile_finely(program, target, scheduler, choices), [feeds[tensor] for tensor in program.inputs]
    )


def run_fenced(artifact, inputs):
    """The outputs, which may depend neither on the thread count nor on what the memory held before."""
    results = []
    for threads, garbage, at_end in (1, 0xFF, True), (2, 0x7E, False), (3, 0xA5, True):
        inference = Inference(artifact, inputs, threads, garbage, at_end)
        assert inference.run() is Status.DONE
        results.append(inference.outputs)
        for first, latest in zip(results[0], inference.outputs, strict=True):
            assert first.tobytes() == latest.tobytes(), f"{artifact.target} differs at {threads} threads"
    return results[0]


def assert_matches_evaluator(
    program, feeds=None, scheduler=default_schedule, targets=TARGETS, tolerance=0, choices=None
):
    """`tolerance` is for floats alone, as a share of an output's largest finite magnitude."""
    feeds = drawn_feeds(program) | (feeds or {})
    expected = evaluate(program.outputs, feeds, counts=program.counts)
    for target in targets:
        _assert_close(
            run_generated(program, feeds, target, scheduler, choices), expected, tolerance, target.name
        )


def assert_matches_at(program, calls, target, scheduler=default_schedule, tolerance=0):
    """One compile, run for each mapping in `calls` from the free dimensions to their lengths."""
    artifact = compile_finely(program, target, scheduler)
    for lengths in calls:
        feeds = drawn_feeds(program, lengths=lengths)
        inputs = [feeds[tensor] for tensor in program.inputs]
        assert artifact.coverage.unmet_condition(inputs) is None
        expected = evaluate(program.outputs, feeds, lengths, program.counts)
        _assert_close(
            run_fenced(artifact, inputs), expected, tolerance, f"{target.name} for {[*lengths.values()]}"
        )


def _assert_close(actual, expected, tolerance, circumstances):
    for number, (found, wanted) in enumerate(zip(actual, expected, strict=True)):
        where = f"output {number} on {circumstances}"
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), where
        if wanted.dtype.kind == "f" and tolerance:
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * scale, err_msg=where)
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=where)
