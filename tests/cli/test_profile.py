import json
from pathlib import Path

import numpy as np
import pytest
from support.graphs import model_of, node, noise
from support.made_up_profiles import diamond
from support.small_models import float_model, saved, scaling

QUICKLY = "--seconds", 0
NAME = "</script><b>\x1b[2J"
FLOWS = """
from togi.flow import Flow
flow = Flow()
flow.add("size", lambda frame: frame.size if hasattr(frame, "size") else frame.stat().st_size, "input")
def with_frames():
    import pathlib
    return flow, [pathlib.Path(__file__)] * 3
number = 5
"""


def test_one_run_gives_every_output(togi_command, tmp_path):
    saved(
        model_of([node("MatMul", "x w", name=NAME)], {"x": noise(8, 8)}, {"w": noise(8, 8)}),
        tmp_path / "net.onnx",
    )
    np.save("x.npy", noise(8, 8))
    files = "-o", "report.html", "--perfetto", "trace.json", "--graphml", "net.graphml"
    printed = togi_command(
        "profile", "net.onnx", "-i", "x.npy", "--json", "--threads", 1, *files, *QUICKLY
    ).out
    profile = json.loads(printed)
    (kernel,) = profile["kernels"]
    assert 0 < kernel["seconds"] < profile["total_seconds"] and profile["critical_path"] == [kernel["name"]]
    assert isinstance(profile["findings"], list) and kernel["nodes"][0]["name"] == NAME
    for file in files[1::2]:
        assert kernel["name"] in Path(file).read_text()

    Path("saved.json").write_text(printed)
    shown = togi_command("profile", "saved.json").out
    assert kernel["name"] in shown and "</script><b>\\x1b[2J" in shown and "\x1b" not in shown


def test_the_terminal_shows_the_top_kernels_and_the_findings(togi_command):
    Path("saved.json").write_text(diamond().to_json())
    lines = [
        " ".join(line.split()) for line in togi_command("profile", "saved.json", "--top", 2).out.splitlines()
    ]
    assert "* slow 5.00 ms 47.6% 1 1.0 2% net/slow_source" in lines and not any(
        "stem_" in line for line in lines
    )
    assert "1. Far under: 4.00 ms lost, or 40%" in lines and "Next: Run `togi tune`." in lines


def test_a_model_is_compared_with_a_saved_profile(togi_command, tmp_path):
    saved(scaling(), tmp_path / "net.onnx")
    Path("before.json").write_text(diamond().to_json())
    shown = togi_command("profile", "net.onnx", "--compare", "before.json", "-o", "both.html", *QUICKLY).out
    assert "times as long as A" in shown and "+5.00 ms" in shown and "Findings in B" in shown
    assert "net/slow_source" in Path("both.html").read_text()
    printed = togi_command("profile", "before.json", "--compare", "before.json", "--json").out
    assert json.loads(printed)["other"]["name"] == "diamond"


def test_a_flow_takes_its_frames_from_files_or_from_its_function(togi_command):
    Path("flows.py").write_text(FLOWS)
    Path("frames").mkdir()
    np.save("frames/array.npy", noise(3))
    Path("frames/other.txt").write_text("four")
    for arguments, frames in (["flows.py:flow", "-i", "frames"], 2), (["flows.py:with_frames"], 3):
        profile = json.loads(togi_command("profile", *arguments, "--json", *QUICKLY).out)
        assert (profile["name"], profile["items"], profile["kernels"][0]["calls"]) == (
            arguments[0],
            frames,
            frames,
        )
        assert not any("failed" in note for note in profile["notes"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.onnx", "absent.onnx"),
        ("net.onnx --compare absent.json", "cannot be read"),
        ("net.onnx --compare other.json", "'other.json' is not a profile"),
        ("net.onnx -o net.onnx", "a file that the command reads"),
        ("net.onnx -o absent/report.html", "its folder does not exist"),
        ("net.onnx -o same --graphml same", "different files"),
        ("net.onnx --seconds nan", "`seconds` must be"),
        ("net.onnx --threads 0", "`threads` must be"),
        ("net.onnx --on qemu", "An emulator's times"),
        ("net.onnx -i wrong.npy", "must have the shape"),
        ("unranked.onnx", "declares no shape for 'x'"),
        ("flows.py", "flows.py:flow"),
        ("absent.py:flow", "There is no file"),
        ("flows.py:absent", "It has 'flow'"),
        ("flows.py:number", "gives int"),
        ("flows.py:flow", "needs frames"),
        ("flows.py:flow -i absent", "no file or folder"),
        ("flows.py:flow --target aarch64", "takes no --target"),
        ("flows.py:flow -o flows.py", "a file that the command reads"),
    ],
)
def test_mistakes(togi_command, tmp_path, arguments, message):
    saved(scaling(), tmp_path / "net.onnx")
    saved(float_model([node("Relu", "x")], {"x": None}, {"y": None}), tmp_path / "unranked.onnx")
    np.save("wrong.npy", noise(5))
    Path("other.json").write_text("{}")
    Path("flows.py").write_text(FLOWS)
    assert message in togi_command("profile", *arguments.split(), status=2).err
