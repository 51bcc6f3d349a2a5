"""A library's C header."""

from collections.abc import Callable, Iterator

from togi.export.c_text import element_type, string_literal
from togi.export.declaration import bytes_of, elements_of, shape_of
from togi.export.interface import Status
from togi.export.library import Library
from togi.runtime.shared_library import INTERFACE_VERSION
from togi.specs import TensorSpec


def header_text(library: Library) -> str:
    name, macro, model = library.prefix, library.prefix.upper(), library.model
    footprint = library.footprint
    tensors = "\n".join(
        line
        for role, specs in (("input", model.inputs), ("output", model.outputs))
        for number, spec in enumerate(specs)
        for line in _tensor_lines(f"{name}_{role}{number}", spec)
    )
    targets = string_literal(", ".join(target.name for target in library.lineup.targets))
    return f"""\
/* Written by togi from {string_literal(model.source)}, for {targets}. */
#ifndef {macro}_TOGI_H
#define {macro}_TOGI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {macro}_INTERFACE_VERSION {INTERFACE_VERSION}

/* The arena holds the inputs, the outputs and all working memory. It need not be cleared. */
#define {macro}_ARENA_BYTES {footprint.arena_bytes}
#define {macro}_ARENA_ALIGNMENT {library.alignment}
/* The most stack that any function below uses. */
#define {macro}_STACK_BYTES {footprint.stack_bytes}
/* Both are read-only. */
#define {macro}_WEIGHTS_BYTES {footprint.weights_bytes}
#define {macro}_CODE_BYTES {footprint.code_bytes}

/* Tensors are row-major. A quantised value q stands for SCALE * (q - ZERO_POINT). */
#define {macro}_INPUT_COUNT {len(model.inputs)}
#define {macro}_OUTPUT_COUNT {len(model.outputs)}
{tensors}

/* Where a tensor lies in the arena, or null for a wrong index. A run overwrites its inputs, and
 * writing an input may overwrite the outputs of the run before. */
void *{name}_input(void *arena, int index);
const void *{name}_output(const void *arena, int index);

/* After a run, the real length of an output along an axis, or -1 for a wrong index. Where the data
 * decides it, the macros above give the most, and the values lie densely at the output's start. */
int64_t {name}_output_extent(const void *arena, int index, int axis);

/* One inference. Calls with different arenas may overlap. */
int {name}_run(void *arena);

/* A model with variables keeps them in the first STATE_BYTES of its arena, from one successful run to the
 * next. reset gives them their initial values, and so does a run that finds none there. */
#define {macro}_STATE_BYTES {library.state_bytes}
void {name}_reset(void *arena);

#define {macro}_OK {Status.OK}
#define {macro}_UNSUPPORTED_CPU {Status.UNSUPPORTED_CPU}
#define {macro}_BAD_ARENA {Status.BAD_ARENA}
/* This and any greater status mean that the model refuses the inputs' values. */
#define {macro}_BAD_INPUT {Status.FIRST_CHECK}
const char *{name}_message(int status);

/* The target whose code runs on this CPU. If that is null, the features that the CPU lacks follow
 * from index 0 up to the first null. */
const char *{name}_target(void);
const char *{name}_missing_feature(int index);

/* To lend threads, set up a team in memory that is aligned like the arena, and call run_with. Threads
 * 1 to `threads` - 1 help for as long as they are inside serve, which returns when no inference has come
 * for about half a millisecond. One that is late or absent costs only its help. `give_way` may be null;
 * a thread calls it when it has waited long for another. A team serves one inference at a time. */
#define {macro}_MOST_THREADS {library.most_threads}
#define {macro}_ARENA_BYTES_FOR(threads) {_linear(library.arena_bytes)}
#define {macro}_TEAM_BYTES_FOR(threads) {_linear(library.team_bytes)}
void {name}_team_init(void *team, int threads, void (*give_way)(void));
int {name}_run_with(void *arena, void *team);
void {name}_serve(void *team, int thread);

/* The text of metadata.json. */
extern const char {name}_metadata[];

#ifdef __cplusplus
}}
#endif

#endif
"""


def _linear(size: Callable[[int], int]) -> str:
    return f"({size(1)} + (size_t){size(2) - size(1)} * (size_t)((threads) - 1))"


def _tensor_lines(name: str, spec: TensorSpec) -> Iterator[str]:
    macro = name.upper()
    yield ""
    yield f"typedef {element_type(spec.dtype)} {name}_type; /* {spec.dtype}{list(shape_of(spec))} */"
    yield f"#define {macro}_NAME {string_literal(spec.name)}"
    yield f"#define {macro}_ELEMENTS {elements_of(spec)}"
    yield f"#define {macro}_BYTES {bytes_of(spec)}"
    if spec.quantization:
        yield f"#define {macro}_SCALE {spec.quantization.scale:.8e}f"
        yield f"#define {macro}_ZERO_POINT ({spec.quantization.zero_point})"
