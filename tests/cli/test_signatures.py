"""`--signature`, and the commands on a model with variables."""

import json

import numpy as np
import onnx
import pytest
from support.cross_compilers import use_gcc
from support.files import program
from support.tflite_graphs import account

import togi

BALANCE = "account.tflite", "--signature", "balance"
DEPOSIT = "account.tflite", "--signature", "deposit"


@pytest.fixture(autouse=True)
def files(tmp_path):
    account().write(tmp_path / "account.tflite")
    np.savez(tmp_path / "balance.npz", rate=np.float32([2]), fee=np.float32([1]))
    np.save(tmp_path / "amounts.npy", np.float32([1, 2, 4]))


def test_run_and_compile_follow_the_signature(togi_command):
    togi_command("run", *BALANCE, "-i", "balance.npz", "-o", "value.npy")
    togi_command("compile", *BALANCE)
    assert np.load("value.npy") == togi.load("account.togi").run(np.load("balance.npz"))["value"] == 9
    assert "--signature cannot" in togi_command("inspect", "account.togi", *BALANCE[1:], status=2).err


def test_a_microcontroller_starts_from_the_initial_values(togi_command, monkeypatch):
    program("qemu-system-arm")
    use_gcc(monkeypatch, "cortex-m4")
    togi_command("run", *DEPOSIT, "-i", "amounts.npy", "-o", "y.npz", "--on", "qemu", "--target", "cortex-m4")
    assert np.load("y.npz")["total"] == 12


def test_inspect_lists_the_variables_and_the_signatures(togi_command):
    summary = json.loads(togi_command("inspect", *DEPOSIT, "--shapes", "amounts=2", "--json").out)
    assert [variable["name"] for variable in summary["variables"]] == ["resource/money"]
    assert summary["signatures"] == ["deposit", "balance"]
    assert "Signatures: deposit, balance" in togi_command("inspect", "account.tflite").out


@pytest.mark.parametrize("oracle", ["evaluator", "litert"])
def test_verify_checks_a_first_inference(togi_command, oracle):
    togi_command("verify", *DEPOSIT, "--against", oracle)


def test_convert_makes_each_variable_an_optional_input_and_an_output(togi_command):
    togi_command("convert", *DEPOSIT, "-o", "deposit.onnx", "--optimize")
    graph = onnx.load("deposit.onnx").graph
    assert [value.name for value in graph.input] == ["amounts", "togi.state/resource/money"]
    assert [value.name for value in graph.output] == ["paid", "total", "togi.next_state/resource/money"]
    assert togi.compile("deposit.onnx").run({"amounts": np.float32([1])})["total"] == 6


def test_an_unknown_signature_is_a_mistake(togi_command):
    assert "'deposit', 'balance'" in togi_command("run", *BALANCE[:2], "absent", status=2).err
