"""The commands, on models of which a part runs outside generated code."""

import json

import numpy as np
import onnx
import pytest
from support.containers import parse
from support.graphs import floats

MODELS = {
    "mixed.onnx": """(seq(float[N]) rows, string[1] unit) => (string[] text, seq(float[]) parts) {
        all = ConcatFromSequence<axis = 0>(rows)
        negated = Neg(all)
        digits = Cast<to = 8>(negated)
        text = StringConcat(digits, unit)
        parts = SplitToSequence(negated)
    }""",
    "plain.onnx": "(float[2] x) => (float[2] y) { y = Neg(x) }",
}


@pytest.fixture(autouse=True)
def models(tmp_path):
    for name, text in MODELS.items():
        onnx.save(parse(text), tmp_path / name)


def test_inspect_lists_what_runs_outside(togi_command):
    summary = json.loads(togi_command("inspect", "mixed.onnx", "--json").out)
    assert [(step["node"], step["operator"]) for step in summary["outside_generated_code"]] == [
        ("all", "ConcatFromSequence"),
        ("digits", "Cast"),
        ("text", "StringConcat"),
        ("parts", "SplitToSequence"),
    ]
    assert summary["native_segments"] == [{"nodes": ["negated"]}]
    lines = [" ".join(line.split()) for line in togi_command("inspect", "mixed.onnx").out.splitlines()]
    assert {"rows sequence of float32 (N)", "text StringConcat strings have no fixed size"} <= set(lines)


def test_inspect_says_when_nothing_does(togi_command):
    assert "Nothing runs outside generated code." in togi_command("inspect", "plain.onnx").out
    assert json.loads(togi_command("inspect", "plain.onnx", "--json").out)["outside_generated_code"] == []


@pytest.mark.parametrize(
    "rows", [{"rows": floats([[1], [2]])}, {"rows.0": floats([1]), "rows.1": floats([2])}]
)
def test_run_reads_and_writes_strings_and_sequences(togi_command, rows):
    np.savez("in.npz", unit=["kg"], **rows)
    assert "'-1kg' '-2kg'" in togi_command("run", "mixed.onnx", "-i", "in.npz", "-o", "out.npz").out
    with np.load("out.npz") as written:
        outputs = {name: array.tolist() for name, array in written.items()}
    assert outputs == {"text": ["-1kg", "-2kg"], "parts.0": [-1], "parts.1": [-2]}


@pytest.mark.parametrize("command", ["compile", "bench", "verify"])
def test_commands_that_need_one_piece_of_code_name_the_node(togi_command, command):
    assert "ConcatFromSequence node 'all'" in togi_command(command, "mixed.onnx", status=2).err
