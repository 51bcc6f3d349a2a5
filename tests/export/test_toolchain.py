import importlib.util
import logging
import shlex

import pytest
from support.exports import execute
from support.files import program
from support.small_models import scaling

import togi
from togi.export import export_model, toolchain
from togi.targets import resolve_target


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Sets CC to a shell script with this body, and with these words after it."""

    def install(body, words=""):
        script = tmp_path / "my cc"
        script.write_text(f"#!/bin/sh\n{body}\n")
        script.chmod(0o700)
        monkeypatch.setenv("CC", f"{shlex.quote(str(script))} {words}")

    return install


def test_the_settings_of_an_sdk_reach_the_compiler(tmp_path, monkeypatch, compiler):
    compiler(f'printf "%s\\n" "$@" > {tmp_path}/words; exec {program("gcc")} "$@"', " -m64  --sysroot=/")
    monkeypatch.setenv("CFLAGS", ' -Os -pipe -g -DNOTE="two words" ')
    monkeypatch.setenv("LDFLAGS", "-Wl,-O1 -Wl,--hash-style=gnu -Wl,--as-needed")
    export_model(scaling(), output=tmp_path / "net.so", format="shared")
    words = (tmp_path / "words").read_text().splitlines()
    assert words[:2] == ["-m64", "--sysroot=/"]
    assert {"-DNOTE=two words", "-Wl,--as-needed"} <= set(words) and words.index("-O2") < words.index("-Os")
    assert togi.load(tmp_path / "net.so")([[1.0] * 3] * 2).tolist() == [[2] * 3] * 2


def test_a_failing_compiler_is_quoted_and_nothing_is_written(tmp_path, compiler):
    compiler("echo wrong machine >&2; exit 1")
    with pytest.raises(togi.TargetError, match=r"could not link for .*\nwrong machine\nSet CC"):
        export_model(scaling(), output=tmp_path / "net")
    assert not (tmp_path / "net").exists()


@pytest.mark.parametrize(
    ("command", "cause"), [("absent-cc -O1", "'absent-cc' cannot be run"), ("'cc", "CC ")]
)
def test_a_compiler_that_cannot_start_is_named(tmp_path, monkeypatch, command, cause):
    monkeypatch.setenv("CC", command)
    with pytest.raises(togi.TargetError, match=cause):
        export_model(scaling(), output=tmp_path / "net.so", format="shared")


def test_a_slow_link_shows_progress(tmp_path, monkeypatch, caplog, compiler):
    compiler("sleep 0.2")
    monkeypatch.setattr(toolchain, "_SECONDS_BETWEEN_NOTICES", 0.05)
    with caplog.at_level(logging.INFO, "togi"):
        toolchain.find_toolchain(resolve_target("x86-64")).link([], tmp_path / "out")
    assert "Still linking" in caplog.text


def test_without_zig_one_line_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(togi.TargetError, match=r'\A.*pip install "togi\[cross\]"\Z'):
        export_model(scaling(), output=tmp_path / "net")


@pytest.mark.slow
@pytest.mark.parametrize(("target", "magic"), [("aarch64-macos", b"\xcf\xfa\xed\xfe")])
def test_a_program_for_another_system_links(tmp_path, target, magic):
    export_model(scaling(), output=tmp_path / "net", target=target)
    assert (tmp_path / "net").read_bytes().startswith(magic)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("emulator", "compiler_name", "target", "cpus", "lacking"),
    [
        ("aarch64", "aarch64-linux-gnu", "aarch64+dotprod+i8mm", ("max", "cortex-a53"), "dotprod, i8mm"),
        ("arm", "arm-linux-gnueabihf", "armv7", ("cortex-a15", "cortex-a15,neon=off"), "neon"),
        ("riscv64", "riscv64-linux-gnu", "rv64gcv", ("rv64,v=true,vext_spec=v1.0", "rv64"), "v"),
    ],
)
def test_a_foreign_program_checks_its_cpu(
    tmp_path, monkeypatch, emulator, compiler_name, target, cpus, lacking
):
    monkeypatch.setenv("CC", program(f"{compiler_name}-gcc"))
    monkeypatch.setenv("CFLAGS", "-O0")
    export_model(scaling(), output=tmp_path / "net", target=target)
    able, unable = ((program(f"qemu-{emulator}"), "-cpu", cpu, tmp_path / "net", "selftest") for cpu in cpus)
    execute(*able)
    assert f"this CPU lacks: {lacking}." in execute(*unable, status=2).stderr
