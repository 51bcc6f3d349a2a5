import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.files import shared_file
from support.graphs import noise
from support.small_models import scaling, sum_and_difference
from support.tflite_graphs import running_sum

import togi
from togi.cli.models import open_model
from togi.flow import Flow
from togi.runtime.pool import Pool

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def test_models_are_wired_by_position_and_by_name_and_a_wrong_frame_fails_alone():
    flow = Flow()
    flow.add("double", togi.compile(scaling()), "input")
    pair = togi.compile(sum_and_difference())
    flow.add("pair", pair, {"a": "input", "b": "double.y"})
    flow.add("again", pair, ["pair.difference", "pair.0"])
    frames = [noise(2, 3, seed=seed) for seed in range(20)]
    frames[7] = noise(3, 2)
    for x, result in zip(frames, flow.run(frames, threads=3), strict=True):
        if result.index == 7:
            assert (result.failed_node, type(result.error)) == ("double", togi.InputError)
        else:
            np.testing.assert_allclose(result.value, (4 * x, -2 * x), rtol=1e-6)


@pytest.mark.parametrize("opened", [togi.compile, lambda path: open_model(path, "native", None, None, True)])
def test_a_model_with_state_sees_the_frames_in_order(opened, tmp_path):
    (path := tmp_path / "sum.tflite").write_bytes(running_sum(start=(0, 0, 0)).content())
    model = opened(path)

    def late_first(n):
        time.sleep((3 - n % 4) / 500)
        return np.float32([n, n, 1 / (n - 5)])

    flow = Flow()
    flow.add("x", late_first, "input")
    flow.add("total", model, "x", concurrency=4)
    totals = [r.value[0] for r in flow.run(range(12), threads=4) if not r.error]
    assert totals == np.cumsum([n for n in range(12) if n != 5]).tolist()

    flow.add("second", model, "x")
    with pytest.raises(togi.InputError, match="'total' and 'second' run the same model"):
        flow.check()


@dataclass
class Workspace:
    threads: int


def inference(meanwhile=lambda frame: None):
    """Takes a workspace as a model of 8 threads does, and gives the number of threads that it got."""
    pool = Pool(Workspace, 8)

    def infer(frame):
        workspace, home = pool.take()
        meanwhile(frame)
        home.append(workspace)
        return workspace.threads

    return infer


def test_a_lone_frame_gets_the_models_threads():
    flow = Flow()
    flow.add("infer", inference(), "input")
    assert [result.value for result in flow.run([0], threads=2)] == [8]
    assert [result.value for result in flow.run(range(3), threads=2, in_flight=1)] == [8, 8, 8]


def test_frames_side_by_side_get_one_thread_each():
    meeting = threading.Barrier(2, timeout=30)
    flow = Flow()
    flow.add("prepare", lambda frame: meeting.wait(), "input")
    flow.add("infer", inference(lambda frame: meeting.wait()), "prepare")
    assert [result.value for result in flow.run(range(2), threads=2)] == [1, 1]


def test_a_node_that_holds_frames_up_gets_the_models_threads_beside_functions():
    all_read, all_inferred = threading.Event(), threading.Event()

    def frames():
        yield from range(3)
        all_read.set()

    flow = Flow()
    flow.add("busy", lambda frame: all_inferred.wait(30), "input", concurrency=1)
    infer = inference(lambda frame: all_inferred.set() if frame == 2 else all_read.wait(30))
    flow.add("infer", infer, "input", concurrency=1)
    assert [result.value["infer"] for result in flow.run(frames(), threads=2)][1:] == [8, 1]


@pytest.mark.slow
def test_the_example_finds_and_classifies_each_face(tmp_path):
    with Image.open(shared_file("data/grace_hopper.bmp")) as portrait:
        twins = Image.new("RGB", (2 * portrait.width, portrait.height))
        for left in 0, portrait.width:
            twins.paste(portrait, (left, 0))
    twins.save(tmp_path / "twins.png")
    Image.new("RGB", (64, 64), "grey").save(tmp_path / "wall.png")
    files = (
        "onnx/ultraface_rfb_320.onnx",
        "tflite/mobilenet_v1_025_224_fp32.tflite",
        "data/imagenet_labels.txt",
    )
    command = [
        sys.executable,
        EXAMPLES / "faces.py",
        *map(shared_file, files),
        "twins.png",
        "no.png",
        "wall.png",
    ]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    assert done.stderr.startswith("no.png: picture failed")
    first, *faces, last = done.stdout.splitlines()
    assert (first, last) == ("twins.png: 2 face(s)", "wall.png: 0 face(s)")
    left, right = sorted(int(face.strip(" (").split(",")[0]) for face in faces)
    assert right - left == pytest.approx(portrait.width, abs=30)
