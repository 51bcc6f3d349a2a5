"""Exports of models that keep variables between inferences."""

import pickle

import numpy as np
import pytest
from support.cross_compilers import use_gcc
from support.exports import build_c, execute
from support.files import program
from support.tflite_graphs import account, counted_lookup, running_sum

import togi
from togi.export import export_model

CALLER = """
    #include <stdio.h>
    #include <string.h>
    #include "count.h"
    static _Alignas(64) char arena[COUNT_ARENA_BYTES], other[COUNT_ARENA_BYTES];
    static void run(void *memory, int32_t index) {
        memcpy(count_input(memory, 0), &index, sizeof index);
        printf("%d ", count_run(memory) == COUNT_OK ? (int)*(const float *)count_output(memory, 0) : -1);
    }
    int main(void) {
        memset(arena, 0xA5, sizeof arena);
        run(arena, 0), run(arena, 3), run(arena, 0);
        run(other, 1);
        memcpy(other, arena, COUNT_STATE_BYTES);
        run(other, 1);
        memset(arena + COUNT_STATE_BYTES, 0x5A, sizeof arena - COUNT_STATE_BYTES);
        run(arena, 2);
        count_reset(arena);
        run(arena, 2);
        return count_input(arena, 1) || count_output(arena, 1);
    }
"""
ANSWERS = "11 -1 12 21 23 33 31 "


def counting_library(folder, target):
    export_model(counted_lookup().content(), output=folder, format="lib", name="count", target=target)
    return folder


def test_the_start_of_each_arena_keeps_the_variables_until_a_reset(tmp_path):
    folder = counting_library(tmp_path / "count", "x86-64,x86-64-v3")
    assert execute(build_c(CALLER, [folder], tmp_path / "caller")).stdout == ANSWERS


def test_a_32_bit_board_keeps_them_too(tmp_path):
    folder, caller = counting_library(tmp_path / "count", "armv7"), tmp_path / "caller"
    (source := tmp_path / "caller.c").write_text(CALLER)
    compiler = program("arm-linux-gnueabihf-gcc")
    execute(compiler, "-static", f"-I{folder}", source, folder / "libcount.a", "-o", caller)
    assert execute(program("qemu-arm"), caller).stdout == ANSWERS


def test_a_shared_library_is_used_like_a_compiled_model(tmp_path, monkeypatch):
    use_gcc(monkeypatch, "x86-64")
    export_model(account().content(), output=tmp_path / "a.so", format="shared", signature="deposit")
    model, amounts = togi.load(tmp_path / "a.so"), {"amounts": np.float32([1, 2])}
    assert [model.run(amounts)["total"] for _ in range(2)] == [8, 11]
    twin = pickle.loads(pickle.dumps(model))
    model.reset()
    assert (model.run(amounts)["total"], twin.run(amounts)["total"]) == (8, 14)


@pytest.mark.slow
def test_a_program_runs_a_first_inference_and_tests_a_second(tmp_path, monkeypatch):
    use_gcc(monkeypatch, "x86-64")
    export_model(running_sum().content(), output=tmp_path / "sum")
    np.ones(3, np.float32).tofile(tmp_path / "x")
    execute(tmp_path / "sum", "run", tmp_path / "x", tmp_path / "y")
    assert np.fromfile(tmp_path / "y", np.float32).tolist() == [2, 3, 4]
    execute(tmp_path / "sum", "selftest")


def test_the_limit_on_ram_counts_the_variables(tmp_path):
    def export(limit):
        content = running_sum(np.zeros(1000)).content()
        return export_model(content, output=tmp_path, format="lib", target="cortex-m4", ram_limit=limit)

    footprint = export(None).footprint
    assert footprint.arena_bytes >= 3 * 4000
    assert footprint.code_bytes + footprint.weights_bytes < 4000  # Zeros are not stored.
    for limit in 10_000, 100:
        with pytest.raises(togi.TogiError, match=r"RAM|arena"):
            export(limit)
