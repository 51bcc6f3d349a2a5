"""Profiles on a board, which is an sshd on loopback. Other architectures run behind it under QEMU."""

import json
from dataclasses import dataclass

import pytest
from support.cross_compilers import use_gcc
from support.files import program
from support.graphs import model_of, node, noise
from support.small_models import saved

from togi.analyze.board import profile_on_board
from togi.cli import main
from togi.remote import Login
from togi.remote.emulators import emulator_for
from togi.specialization import Specializer
from togi.targets import resolve_target

pytestmark = pytest.mark.usefixtures("board")

FEEDS = {"x": noise(64, 128)}


@dataclass(frozen=True)
class Emulated(Login):
    emulator: tuple[str, ...] = ()

    def execute(self, command, sent=None, fetched=()):
        return super().execute([*self.emulator, *command], sent, fetched)


def products():
    nodes = [node("MatMul", "x w", "h", name="large"), node("MatMul", "h v", name="small")]
    return model_of(nodes, FEEDS, {"w": noise(128, 256), "v": noise(256, 4)})


def test_a_model_and_its_machine_are_measured_there(tmp_path, capsys, monkeypatch):
    use_gcc(monkeypatch, "x86-64")
    path = saved(products(), tmp_path / "net.onnx")
    with pytest.raises(SystemExit) as stop:
        main(
            [
                "profile",
                str(path),
                *[
                    "--on",
                    "ssh://board",
                    "--target",
                    "x86-64",
                    "--threads",
                    "2",
                    "--seconds",
                    "0.1",
                    "--json",
                ],
            ]
        )
    printed = capsys.readouterr()
    assert stop.value.code == 0, printed.err
    profile = json.loads(printed.out)
    machine, (large, small) = profile["machine"], profile["kernels"]
    assert (machine["address"], machine["target"], profile["threads"]) == ("board", "x86-64", 2)
    assert 1e8 < machine["peaks"]["float32"] < 1e12 and len(machine["bandwidths"]) == 4
    assert (
        profile["total_seconds"] > large["seconds"] > 0 and large["serial_seconds"] > small["serial_seconds"]
    )
    assert 0.1 < large["roofline_seconds"] / large["serial_seconds"] < 10
    assert "SSE2" in large["instruction_set"] and "mulps" in profile["assembly"][large["functions"][0]]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "instruction"), [("armv7", "vmla"), ("rv64gc", "fmadd.s")])
def test_cores_without_a_clock_of_their_own(name, instruction, monkeypatch):
    use_gcc(monkeypatch, name)
    emulator = emulator_for(target := resolve_target(name))
    login = Emulated("board", emulator=(program(emulator.program), *emulator.options))
    model = Specializer(products(), name, {}, cache=False)
    profile = profile_on_board(login, target, model, "net", FEEDS, 2, 0, True)
    large, small = profile.kernels
    assert large.serial_seconds > small.serial_seconds > 0
    assert all(0 < event.start < event.end <= profile.total_seconds for event in profile.events)
    assert instruction in profile.assembly[large.functions[0]]
