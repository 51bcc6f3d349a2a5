"""Links a library to the C in `program_sources`, which makes a program that needs nothing on the board."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from togi.export.answers import Answers, compute_answers, selftest_runs
from togi.export.archive import archive
from togi.export.c_text import byte_list, string_literal
from togi.export.classifier import classifier_fields
from togi.export.declaration import elements_of, shape_of
from togi.export.header import header_text
from togi.export.library import Library
from togi.export.toolchain import Toolchain
from togi.specs import TensorSpec

PROGRAM_PREFIX = "model"
"""A program's library is never named after its file, since `read_input`, say, is taken."""

SOURCES = Path(__file__).with_name("program_sources")
_KINDS = {"b": "KIND_BOOL", "i": "KIND_SIGNED", "u": "KIND_UNSIGNED", "f": "KIND_FLOAT"}
_FUNCTIONS = (
    *("target", "missing_feature", "input", "output", "output_extent", "message"),
    *("team_init", "run_with", "serve"),
)
# macOS has no static programs, but its C library is always there.
SYSTEM_FLAGS = {"linux": ("-static", "-pthread", "-lm"), "windows": ("-static",), "macos": ()}


def link_program(library: Library, toolchain: Toolchain, source: Path | None) -> bytes:
    system = library.lineup.baseline.system
    foreign = "system_posix.c" if system == "windows" else "system_windows.c"
    sources = sorted(path for path in SOURCES.glob("*.c") if path.name != foreign)
    description = "\n".join(_description(library, compute_answers(library.model), source))
    with tempfile.TemporaryDirectory(prefix="togi-") as name:
        folder = Path(name)
        (folder / "library.h").write_text(header_text(library))
        (folder / "model.c").write_text(description)
        (folder / "library.a").write_bytes(archive(library.objects, system))
        # Contraction would make classify's resizing depend on the CPU.
        flags = ("-std=gnu11", "-ffp-contract=off", f"-I{SOURCES}", *SYSTEM_FLAGS[system])
        toolchain.link([*sources, folder / "model.c", folder / "library.a"], folder / "program.exe", flags)
        return (folder / "program.exe").read_bytes()


def _description(library: Library, answers: Answers, source: Path | None) -> Iterator[str]:
    """Defines what model.h declares. Each array ends with a spare entry, because C has no empty ones."""
    model, name, macro = library.model, library.prefix, library.prefix.upper()
    yield '#include "library.h"\n#include "model.h"'
    yield from _tensors("inputs", model.inputs)
    yield from _tensors("outputs", model.outputs)
    ranges = "".join(f"{{{low}, {high}}}, " for low, high in answers.ranges)
    yield f"static const struct range ranges[] = {{{ranges}{{0}}}};"
    if answers.outputs is not None:
        entries = ""
        for n, (output, tolerance) in enumerate(zip(answers.outputs, answers.tolerances, strict=True)):
            yield f"static const unsigned char answer{n}[] = {byte_list(output.tobytes())};"
            entries += f"{{answer{n}, {output.size}, {tolerance!r}}}, "
        yield f"static const struct answer answers[] = {{{entries}{{0}}}};"
    yield f"static size_t arena_bytes(int threads) {{ return {macro}_ARENA_BYTES_FOR(threads); }}"
    yield f"static size_t team_bytes(int threads) {{ return {macro}_TEAM_BYTES_FOR(threads); }}"
    fields = {
        "source": string_literal(model.source or name),
        "source_bytes": model.source_bytes,
        "input_count": len(model.inputs),
        "output_count": len(model.outputs),
        "answers": "NULL" if answers.outputs is None else "answers",
        "default_threads": library.threads or 0,
        "most_threads": library.most_threads,
        "alignment": library.alignment,
        "stack_bytes": library.footprint.stack_bytes,
        **{field: field for field in ("inputs", "outputs", "ranges", "arena_bytes", "team_bytes")},
        **{function: f"{name}_{function}" for function in _FUNCTIONS},
        **dict(classifier_fields(source, model.outputs)),
    }
    yield f"const int selftest_runs = {selftest_runs(model)};"
    yield "const struct model model = {"
    yield from (f"    .{field} = {value}," for field, value in fields.items())
    yield "};\n"


def _tensors(name: str, specs: Sequence[TensorSpec]) -> Iterator[str]:
    yield f"static const struct tensor {name}[] = {{"
    for spec in specs:
        dtype, shape = spec.dtype, "".join(f"{extent}, " for extent in shape_of(spec))
        yield (
            f'    {{{string_literal(spec.name)}, "{dtype}", {_KINDS[dtype.kind]}, {dtype.itemsize}, '
            f"{len(spec.shape)}, (const int64_t[]){{{shape}0}}, {elements_of(spec)}}},"
        )
    yield "    {0}};"
