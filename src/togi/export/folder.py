"""The files that come with a library: its header, its metadata, an example and a CMake project."""

from togi.export.header import header_text
from togi.export.library import Library

METADATA = "metadata.json"


def file_names(prefix: str, binary_name: str) -> list[str]:
    return [binary_name, f"{prefix}.h", "example.c", "CMakeLists.txt", METADATA]


def folder_files(library: Library, binary_name: str, binary: bytes) -> dict[str, bytes]:
    texts = header_text(library), _example(library), _cmake_project(library, binary_name), library.metadata
    contents = [binary, *(text.encode() for text in texts)]
    return dict(zip(file_names(library.prefix, binary_name), contents, strict=True)) | {
        **library.imports.libraries
    }


def _example(library: Library) -> str:
    name, macro, model = library.prefix, library.prefix.upper(), library.model
    filling = "".join(
        f"""\
    {name}_input{n}_type *input{n} = {name}_input(arena, {n});
    for (long n = 0; n < {macro}_INPUT{n}_ELEMENTS; n++)
        input{n}[n] = 0; /* your data */
"""
        for n in range(len(model.inputs))
    )
    showing = "".join(
        f"""\
    const {name}_output{n}_type *output{n} = {name}_output(arena, {n});
    for (long n = 0; n < {macro}_OUTPUT{n}_ELEMENTS && n < 10; n++)
        printf("%s[%ld] = %g\\n", {macro}_OUTPUT{n}_NAME, n, (double)output{n}[n]);
"""
        for n in range(len(model.outputs))
    )
    return f"""\
/* Runs the model once, on zeros. Only the printing needs a C library. */
#include <stdio.h>

#include "{name}.h"

static _Alignas({macro}_ARENA_ALIGNMENT) unsigned char arena[{macro}_ARENA_BYTES];

int main(void)
{{
{filling}
    int status = {name}_run(arena);
    if (status != {macro}_OK) {{
        printf("%s\\n", {name}_message(status));
        for (int n = 0; {name}_missing_feature(n); n++)
            printf("It lacks %s.\\n", {name}_missing_feature(n));
        return 2;
    }}

{showing}    return 0;
}}
"""


def _cmake_project(library: Library, binary_name: str) -> str:
    name, here = library.prefix, "${CMAKE_CURRENT_LIST_DIR}"
    needed = [f"{here}/{each}" for each in library.imports.libraries]
    needed += (
        ["m"] if library.imports.needs_libc and library.lineup.baseline.system in ("linux", "none") else []
    )
    links = f'\n    INTERFACE_LINK_LIBRARIES "{";".join(needed)}"' if needed else ""
    return f"""\
# Use add_subdirectory, and link to togi::{name}. Built by itself, this makes the example.
cmake_minimum_required(VERSION 3.13)
project({name}_model C)

add_library(togi::{name} UNKNOWN IMPORTED GLOBAL)
set_target_properties(togi::{name} PROPERTIES
    IMPORTED_LOCATION "{here}/{binary_name}"
    INTERFACE_INCLUDE_DIRECTORIES "{here}"{links})

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    add_executable(example example.c)
    set_target_properties(example PROPERTIES C_STANDARD 11)
    target_link_libraries(example PRIVATE togi::{name})
endif()
"""
