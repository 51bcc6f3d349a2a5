import json

import numpy as np
import pytest
from support.cross_compilers import use_gcc
from support.custom_operators import archived, built, c_function, one_node
from support.emulation import zig
from support.exports import build_c, execute
from support.files import program
from support.graphs import noise

import togi
from togi import custom
from togi.binaries import Binary
from togi.export import export_model

X = noise(2, 3)
COSINES = "#include <math.h>\nfloat gain(void);" + c_function(
    "work",
    """const float *x = inputs[0];
    for (int n = 0; n < sizes[0]; n++) ((float *)outputs[0])[n] = cosf(x[n]) * gain();
    return x[0] > 100;""",
)
GAIN = "float gain(void) { return 3; }"
CALLER = """
#include <stdio.h>
#include "net.h"
static _Alignas(NET_ARENA_ALIGNMENT) unsigned char arena[NET_ARENA_BYTES];
int main(void) {
    *(float *)net_input(arena, 0) = 0;
    int status = net_run(arena);
    printf("%d %g ", status, *(const float *)net_output(arena, 0));
    *(float *)net_input(arena, 0) = 1000;
    return puts(net_message(net_run(arena))) < 0;
}
"""


def register(files, **options):
    @custom.c_operator("Work", symbol="work", files=files, **options)
    def work(x):
        return custom.Call(outputs=[(x.shape, x.dtype)], sizes=[x.size], errors={1: "too large"})


def export(output, format, target="x86-64"):
    return export_model(one_node("Work"), output=output, format=format, target=target, name="net")


@pytest.fixture
def library(tmp_path, monkeypatch):
    """An archive, one of whose members could not be linked."""
    use_gcc(monkeypatch, "x86-64")
    sources = {"work.o": COSINES, "gain.o": GAIN, "unused.o": "int lost(void); int main() { return lost(); }"}
    return archived(tmp_path / "work.a", *(built(tmp_path / name, c, "-fPIC") for name, c in sources.items()))


def test_a_static_library_holds_the_function_and_counts_its_stack(library, tmp_path):
    register(library, stack_bytes=0)
    least = export(tmp_path / "out", "lib").footprint.stack_bytes
    register(library, stack_bytes=50_000)
    assert export(tmp_path / "out", "lib", "x86-64,x86-64-v3").footprint.stack_bytes > 50_000
    assert least < 5000
    assert json.loads((tmp_path / "out" / "metadata.json").read_text())["stack_bytes"] > 50_000
    assert 'INTERFACE_LINK_LIBRARIES "m"' in (tmp_path / "out" / "CMakeLists.txt").read_text()
    printed = execute(build_c(CALLER, [tmp_path / "out"], tmp_path / "caller", "-lm")).stdout
    assert printed == "0 3 my.Work node 'y': work returned 1: too large.\n"


def test_a_program_passes_its_selftest(library, tmp_path):
    register(library)
    export(tmp_path / "program", "exe")
    execute(tmp_path / "program", "selftest")


def test_a_shared_library_holds_the_function(library, tmp_path):
    register(library)
    export(tmp_path / "net.so", "shared")
    np.testing.assert_allclose(togi.load(tmp_path / "net.so")(X), np.cos(X) * 3, rtol=1e-6)


def test_a_shared_library_of_the_users_goes_beside_the_export_but_not_into_one_file(tmp_path, monkeypatch):
    use_gcc(monkeypatch, "x86-64")
    register(path := built(tmp_path / "libwork.so", COSINES + GAIN, "-lm", "-Wl,-soname,libwork.so.7"))
    for name, format in ("program", "exe"), ("net.so", "shared"):
        with pytest.raises(togi.UnsupportedError, match=r"cannot hold the shared library libwork\.so\.7"):
            export(tmp_path / name, format)
    export(tmp_path / "out", "shared")
    path.unlink()
    (tmp_path / "out").rename(moved := tmp_path / "moved")
    np.testing.assert_allclose(togi.load(moved / "libnet.so")(X), np.cos(X) * 3, rtol=1e-6)


@pytest.mark.parametrize("format", ["exe", "shared"])
def test_a_symbol_that_nothing_defines_fails_the_export(format, tmp_path, monkeypatch):
    use_gcc(monkeypatch, "x86-64")
    register(built(tmp_path / "work.o", COSINES, "-fPIC"))
    with pytest.raises(togi.TargetError, match="gain"):
        export(tmp_path / "out", format)
    assert not (tmp_path / "out").exists()


def test_an_object_for_another_machine_or_for_only_some_of_the_targets_is_refused(library, tmp_path):
    register(library)
    with pytest.raises(
        togi.TargetError, match=r"'work.a\(work.o\)' is ELF code for x86_64, but .* for aarch64"
    ):
        export(tmp_path / "out", "lib", "aarch64")
    register({"x86-64-v3": library})
    with pytest.raises(togi.TargetError, match="no files for x86-64-v2"):
        export(tmp_path / "out", "lib", "x86-64-v2,x86-64-v3")


def test_a_program_for_another_machine_needs_no_object_for_this_one(tmp_path, monkeypatch):
    use_gcc(monkeypatch, "rv64gc")
    register({"rv64gc": built(tmp_path / "work.o", COSINES + GAIN, compiler="riscv64-linux-gnu-gcc")})
    export(tmp_path / "program", "exe", "rv64gc")
    run = program("qemu-riscv64"), tmp_path / "program"
    assert "was not built for the machine that exported it" in execute(*run, "selftest", status=2).stderr
    execute(*run, "bench", "--num_runs=1", "--min_secs=0", "--warmup_min_secs=0")


@pytest.mark.parametrize(
    ("target", "triple"), [("macos aarch64", "arm64-apple-macos11"), ("windows x86-64", "x86_64-windows-gnu")]
)
def test_the_objects_of_other_systems_are_read_and_archived(target, triple, tmp_path):
    source = "int a_function_with_a_long_name(void); int work(void) { return a_function_with_a_long_name(); }"
    (tmp_path / "work.c").write_text(source)
    zig("clang", f"--target={triple}", "-c", "work.c", "-o", "work.o", folder=tmp_path)
    register({target: tmp_path / "work.o"})
    export(tmp_path / "out", "lib", target)
    members = {part.name: part.summary for part in Binary.read(tmp_path / "out" / "libnet.a").parts}
    ours, theirs = members["libnet.a(variant0.o)"], members["libnet.a(custom0.o)"]
    assert ours.undefined == theirs.defined == {"work"}
    assert theirs.undefined == {"a_function_with_a_long_name"}
