import json
import re

import numpy as np
import pytest
from support.exports import LOOKUP, PICTURE, TABLE, build_c, classifier, execute, lookup, on_cpu
from support.files import program
from support.graphs import model_of, node, noise
from support.small_models import scaling

import togi
from togi.export import export_model

FIGURES = "arena_bytes", "stack_bytes", "weights_bytes", "code_bytes"


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    folder = tmp_path_factory.mktemp("net")
    export_model(classifier(), output=folder, format="lib", name="net", target="x86-64,x86-64-v3,x86-64-v4")
    return folder


@pytest.fixture(scope="module")
def look(tmp_path_factory):
    folder = tmp_path_factory.mktemp("look")
    export_model(lookup(), output=folder, format="lib", name="look", target="x86-64", threads=1)
    return folder


def metadata(folder):
    return json.loads((folder / "metadata.json").read_text())


def test_the_header_and_the_metadata_give_the_same_figures(net):
    macros = dict(re.findall(r"#define NET_(\w+) (\d+)\n", (net / "net.h").read_text()))
    assert {name: int(macros[name.upper()]) for name in FIGURES} == {n: metadata(net)[n] for n in FIGURES}
    assert metadata(net)["arena_bytes"] > PICTURE["x"].nbytes


def test_code_and_weights_are_all_that_the_linker_takes_and_are_read_only(look):
    rows = [line.split() for line in execute(program("size"), look / "liblook.a").stdout.splitlines()[1:]]
    read_only = sum(int(row[0]) for row in rows if row[5] != "metadata.o")
    assert read_only == metadata(look)["code_bytes"] + metadata(look)["weights_bytes"]
    assert {(row[1], row[2]) for row in rows} == {("0", "0")}


def test_every_global_symbol_has_the_prefix_and_is_defined_in_the_library(net):
    listing = execute(program("nm"), "--extern-only", net / "libnet.a").stdout
    defined, needed = (set(re.findall(rf" [{kinds}] (\S+)", listing)) for kinds in ("A-TV-Z", "U"))
    assert needed <= defined
    assert all(name.startswith("net_") for name in defined)


def test_two_models_link_into_one_program_with_no_c_library(net, look, tmp_path):
    source = """
        #include "look.h"
        #include "net.h"
        static _Alignas(64) char first[NET_ARENA_BYTES], second[LOOK_ARENA_BYTES];
        __attribute__((force_align_arg_pointer)) void _start(void) {
            long status = 40 + net_run(first) + look_run(second);
            __asm__ volatile("syscall" : : "a"(60), "D"(status));
        }
    """
    execute(build_c(source, [net, look], tmp_path / "both", "-nostdlib", "-static"), status=40)


LENDING = """
    #define _GNU_SOURCE
    #include <pthread.h>
    #include <stdatomic.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include "net.h"

    enum { THREADS = 3, GUARD = 256, PAINT = 0xA5, STACK = 1 << 18 };
    static _Alignas(64) unsigned char arena[NET_ARENA_BYTES_FOR(THREADS) + GUARD];
    static _Alignas(64) unsigned char team[NET_TEAM_BYTES_FOR(THREADS) + GUARD], stack[STACK];
    static atomic_int finished;
    static size_t used;

    static void *help(void *thread) {
        while (!finished)
            net_serve(team, (int)(size_t)thread);
        return NULL;
    }

    static void *infer(void *unused) {
        unsigned char *volatile top = __builtin_frame_address(0);
        if (net_run_with(arena, team))
            abort();
        size_t untouched = 0;
        while (stack[untouched] == PAINT)
            untouched++;
        used = (size_t)(top - stack) - untouched;
        return unused;
    }

    int main(void) {
        memset(arena, PAINT, sizeof arena), memset(team, PAINT, sizeof team), memset(stack, PAINT, STACK);
        if (!fread(net_input(arena, 0), NET_INPUT0_BYTES, 1, stdin))
            return 1;
        net_team_init(team, THREADS, NULL);
        pthread_t threads[THREADS];
        for (size_t n = 1; n < THREADS; n++)
            pthread_create(&threads[n], NULL, help, (void *)n);
        pthread_attr_t painted;
        pthread_attr_init(&painted);
        pthread_attr_setstack(&painted, stack, STACK);
        pthread_create(&threads[0], &painted, infer, NULL);
        pthread_join(threads[0], NULL);
        finished = 1;
        for (size_t n = 1; n <= GUARD; n++)
            if (arena[sizeof arena - n] != PAINT || team[sizeof team - n] != PAINT)
                return 1;
        printf("%s %zu", net_target(), used);
        for (int n = 0; n < NET_OUTPUT0_ELEMENTS; n++)
            printf(" %.9g", ((const net_output0_type *)net_output(arena, 0))[n]);
    }
"""


@pytest.mark.parametrize(("cpu", "variant"), [(None, None), ("Haswell", "x86-64-v3"), ("core2duo", "x86-64")])
def test_the_best_variant_runs_on_lent_threads_within_its_arena_and_stack(net, tmp_path, cpu, variant):
    PICTURE["x"].tofile(tmp_path / "x")
    lending = build_c(LENDING, [net], tmp_path / "lending", "-pthread", "-static")
    with (tmp_path / "x").open() as picture:
        chosen, stack, *scores = execute(*(on_cpu(cpu) if cpu else ()), lending, stdin=picture).stdout.split()
    assert chosen == (variant or chosen)
    assert 0 < int(stack) <= metadata(net)["stack_bytes"]
    np.testing.assert_allclose(np.float32(scores), togi.compile(classifier())(PICTURE["x"])[0], rtol=1e-4)


def test_checks_counts_and_mistakes_come_back_through_the_interface(look, tmp_path):
    source = """
        #include <stdio.h>
        #include <string.h>
        #include "look.h"
        static _Alignas(64) char arena[LOOK_ARENA_BYTES];
        static void run(int64_t first) {
            memcpy(look_input(arena, 0), (int64_t[]){first, 0, 1, 2}, LOOK_INPUT0_BYTES);
            memcpy(look_input(arena, 1), (uint8_t[]){1, 0, 1, 1}, LOOK_INPUT1_BYTES);
            int status = look_run(arena);
            printf("%d %s\\n", status >= LOOK_BAD_INPUT, look_message(status));
        }
        int main(void) {
            run(3);
            run(2);
            for (int axis = 0; axis < 3; axis++)
                printf("%d ", (int)look_output_extent(arena, 0, axis));
            for (int n = 0; n < 6; n++)
                printf("%g ", ((const float *)look_output(arena, 0))[n]);
            printf("\\n%s\\n%s", look_message(look_run(arena + 1)), look_metadata);
            return look_input(arena, 2) || look_output(arena, -1) || look_run(NULL) != LOOK_BAD_ARENA;
        }
    """
    refused, accepted, result, misaligned, text = execute(
        build_c(source, [look], tmp_path / "checks")
    ).stdout.split("\n", 4)
    assert refused.startswith("1 ") and "'look'" in refused
    assert accepted == "0 No error."
    assert [*map(float, result.split())] == [3, 2, -1, *TABLE[LOOKUP["indices"]][LOOKUP["keep"]].flat]
    assert "not aligned" in misaligned
    assert json.loads(text) == metadata(look)


def test_variants_share_the_weights_that_are_equal(tmp_path):
    model = model_of([node("MatMul", "x w")], {"x": noise(1, 64)}, {"w": noise(64, 16)})

    def weights_bytes(target):
        return export_model(model, output=tmp_path, format="lib", target=target).footprint.weights_bytes

    assert weights_bytes("x86-64,x86-64-v2") < 1.1 * weights_bytes("x86-64")


def test_the_example_builds_with_cmake_whatever_the_names(tmp_path):
    name = '*/ "??/\n#error \\ $(x) ${y} 入力 %s'
    folder = tmp_path / "a folder"
    result = export_model(
        scaling(input_name=name + "x", output_name=name), output=folder, format="lib", name=name
    )
    assert result.name == "error_x_y_s"
    execute(program("cmake"), "-S", folder, "-B", tmp_path / "build", "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror")
    execute(program("cmake"), "--build", tmp_path / "build")
    assert execute(tmp_path / "build" / "example").stdout.startswith(f"{name}[0] = 0\n")


@pytest.mark.parametrize(
    ("given", "prefix"),
    [("my-net.v2", "my_net_v2"), ("3d", "model_3d"), ("入力", "model"), ("features", "model_features")],
)
def test_a_name_becomes_an_identifier(tmp_path, given, prefix):
    assert export_model(scaling(), output=tmp_path, format="lib", name=given).name == prefix
    assert (tmp_path / f"lib{prefix}.a").exists()


@pytest.mark.parametrize(
    ("target", "index", "magic"),
    [
        ("x86-64-v3-windows", b"/  ", b"\x64\x86"),
        ("aarch64-macos", b"__.SYMDEF", b"\xcf\xfa\xed\xfe"),
        ("cortex-m4", b"/  ", b"\x7fELF\x01"),
    ],
)
def test_a_library_for_another_system_needs_no_tools_and_is_reproducible(
    tmp_path, monkeypatch, target, index, magic
):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CC", "absent")
    for folder in "ab":
        export_model(scaling(), output=tmp_path / folder, format="lib", target=target)
    first, second = ((tmp_path / folder / "libmodel.a").read_bytes() for folder in "ab")
    assert first == second
    assert first.startswith(b"!<arch>\n") and index in first[:100] and magic in first
