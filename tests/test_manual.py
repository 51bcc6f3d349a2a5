"""Follows each page of the manual as a reader would, in a folder of tiny models with the names that it uses.

Python blocks run in turn in one namespace, and `togi` commands must succeed. Every board, cluster and hub is
one on this machine. Commands that would install, test or benchmark are only checked for what they name.
"""

import json
import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
from support import caffe2_nets, ray_cluster
from support.cross_compilers import use_gcc
from support.custom_operators import built, one_node, parsed
from support.exports import execute
from support.files import program
from support.graphs import noise, single
from support.manual import CHECKOUT, PAGES, anchors_of, blocks_of, prose_of
from support.manual_files import TFLITE_SHAPE, X, write_files
from support.opencl import opencl_device
from support.small_models import scaling

import togi
from togi.cli import main
from togi.custom import registry
from togi.delegates.config import read_config
from togi.export import export_model
from togi.flow import Flow
from togi.records import Record
from togi.targets import resolve_target
from togi.tune.runners import cluster_connection

EXTRAS = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
# Its commands are the benchmarks, which have tests of their own.
FOLLOWED = [page for page in PAGES if page != "performance" and blocks_of(page)]
BRIEFLY = {"bench": ["--seconds", "0"], "profile": ["--seconds", "0"], "tune": ["--budget", "0.01s"]}
GCC_FOR = {"x86_64": "x86-64", "aarch64": "aarch64", "riscv64": "rv64gc", "arm": "cortex-m4"}


class Reader:
    """A method for each language. A page that assumes more, or has more to check, has a subclass."""

    def __init__(self, request):
        self.fixture = request.getfixturevalue
        self.patch = self.fixture("monkeypatch")
        self.names = {"togi": togi, "np": np, "x": X} | self.given()

    def given(self):
        return {}

    def afterwards(self, **names):
        """Uses what the page has defined."""

    def follow(self, page):
        for block in blocks_of(page):
            # OpenVINO has no other device here.
            text = re.sub(r'(device ?= ?"?)[GN]PU', r"\1CPU", block.text)
            try:
                getattr(self, block.language or "text")(text)
            except BaseException as error:
                error.add_note(f"In the block at {PAGES[page]}:{block.line}")
                raise
        self.afterwards(**self.names)

    def text(self, text):
        """What togi prints, or a drawing, unless it turns out to hold commands."""
        if re.search(r"^togi \w", text, re.MULTILINE):
            self.sh(text)

    def bitbake(self, text):
        """The page says that the recipe has not been built."""

    def python(self, text):
        exec(text, self.names)

    def json(self, text):
        json.loads(text)

    def toml(self, text):
        assert {*tomllib.loads(text)["project"]["entry-points"]} <= {"togi.operators", "togi.delegates"}

    def console(self, text):
        command, *shown = text.splitlines()
        printed = [line.split() for line in self.togi(shlex.split(command)[2:]).splitlines()]
        assert [line for line in shown if line != "..." and line.split() not in printed] == []

    def sh(self, text):
        for line in text.replace("\\\n", "").splitlines():
            match words := shlex.split(line, comments=True):
                case ["togi", *arguments]:
                    self.togi(arguments)
                case ["pip", "install", *_]:
                    assert {*re.findall(r"\w+", " ".join(re.findall(r"\[(.*?)\]", line)))} <= {*EXTRAS}
                case _:
                    own = [
                        w for w in words if re.match(r"(\.ci|benchmarks|examples|scripts|tests|trials)/", w)
                    ]
                    assert [word for word in own if not (CHECKOUT / word.partition("::")[0]).exists()] == []

    def togi(self, arguments):
        arguments, redirected = (arguments[:-2], arguments[-1]) if ">" in arguments else (arguments, None)
        arguments = [self.nearby(word) for word in arguments] + BRIEFLY.get(arguments[0], [])
        # zig would first build a C library for the target.
        target = arguments[arguments.index("--target") + 1] if "--target" in arguments else "native"
        use_gcc(self.patch, GCC_FOR[resolve_target(target).architecture])
        self.patch.delenv("LDFLAGS")
        (output := self.fixture("capsys")).readouterr()
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        printed, notices = output.readouterr()
        assert stop.value.code == 0, f"togi {shlex.join(arguments)}\n{printed}{notices}"
        if redirected:
            Path(redirected).write_text(printed, "utf-8")
        return printed

    def nearby(self, word):
        if word.startswith("ssh://"):
            self.fixture("board")
            return "ssh://board"
        return self.fixture("cluster").head_address if word.startswith("ray://") else word


class Architecture(Reader):
    """Its blocks are written inside togi's own modules."""

    def python(self, text):
        exec("from togi.tensor import *\nfrom togi.ops import Node", self.names)
        # The real one has the example already.
        self.names["operator"] = lambda name: lambda function: function
        a, b = (self.names["constant"](noise(3, 3)) for _ in "ab")
        self.names |= {"a": a, "b": b, "rows": 3, "columns": 3, "depth": 3}
        super().python(text)


class Caffe2(Reader):
    def json(self, text):
        operators = caffe2_nets.op("Relu", "data"), caffe2_nets.op("Cast", "mask", "z", to=1)
        folder = caffe2_nets.write_model(Path("two"), caffe2_nets.net(*operators), (), json.loads(text))
        assert [spec.shape for spec in togi.compile(folder).inputs] == [X.shape, ("batch", 128)]


class ChoosingADelegate(Reader):
    def json(self, text):
        Path("rules.json").write_text(text)
        self.patch.setenv("TOGI_ALLOW_LIST", "rules.json")
        assert json.loads(text)["rules"][0]["reason"] in self.togi(["delegates"])


class CustomOperators(Reader):
    def given(self):
        self.source = (CHECKOUT / "examples" / "median_filter.c").read_text()
        return {"SOURCE": runpy.run_path(CHECKOUT / "examples" / "running_maximum.py")["SOURCE"]}

    def c(self, text):
        built(Path("median_filter.o"), f"#include <stdint.h>\n{text}{self.source}", "-fPIC")

    def python(self, text):
        self.names["__file__"] = str(script := Path("operators.py").absolute())
        script.write_text(text)
        exec(compile(text, script, "exec"), self.names)

    def afterwards(self, **_):
        x, w, b = np.float32([[3, 1, 2], [0, 5, 4]]), noise(4, 3), noise(4)
        product = parsed("(float[2, 3] x) => (float[2, 4] y) { y = my.TransposedMatMul(x, w, b) }", w=w, b=b)
        np.testing.assert_allclose(togi.compile(product)(x), (x @ w.T + b).clip(0, 6), atol=1e-5)
        assert togi.compile(one_node("MedianFilter"))(x).tolist() == [[3, 2, 2], [0, 4, 4]]
        solving = parsed(
            "(float[2, 3] x) => (float[2, 3] y) { y = my.Solve(m, x) }", m=np.eye(2, dtype="f") / 2
        )
        np.testing.assert_allclose(togi.compile(solving)(x), 2 * x)
        on_device = togi.compile(one_node("RunningMaximum"), delegates=["opencl"], strict=True)
        assert on_device(x).tolist() == [[3, 3, 3], [0, 5, 5]]


class DelegateConfiguration(Reader):
    def toml(self, text):
        Path("shown.toml").write_text(text)
        Path("drivers.json").write_text('{"format": 1, "rules": []}')
        assert read_config("shown.toml").delegates == tuple(tomllib.loads(text)["delegates"])


class Delegates(Reader):
    def afterwards(self, Sines, **_):
        model = togi.compile(single("Sin", x := noise(2, 3))[0], delegates=[Sines()], strict=True)
        np.testing.assert_array_equal(model(x), np.sin(x))


class Export(Reader):
    def c(self, text):
        use_gcc(self.patch, "x86-64")
        export_model("kws.tflite", output="here", format="lib")
        declarations, _, statements = text.rpartition("\n\n")
        Path("main.c").write_text(
            f"#include <stdio.h>\n#include <string.h>\n{declarations}\n"
            "static char features[KWS_INPUT0_BYTES];\n"
            f"int main(void) {{ {statements} return status || scores[0]; }}"
        )
        execute(program("gcc"), "-Wall", "-Werror", "-Ihere", "main.c", "here/libkws.a", "-o", "main")
        execute("./main")


class FlowGraphs(Reader):
    def given(self):
        return {
            "paths": [Path("photo.jpg")],
            "read": Path.read_bytes,
            "prepare": lambda picture: noise(2, 3),
            "detector": togi.compile("detector.onnx"),
            "crop_faces": lambda picture, scores, boxes: [scores, boxes],
            "classifier": togi.compile(scaling()),
        }

    def afterwards(self, result, **_):
        np.testing.assert_array_equal(result.value[1], 2 * abs(noise(2, 3)))


class Operators(Reader):
    def given(self):
        return {"model": onnx.load("net.onnx"), "inputs": [X]}


class Profiling(Reader):
    def given(self):
        flow = Flow()
        flow.add("model", togi.compile("net.onnx"), "input")
        return {"flow": flow, "frames": [X] * 4}


class StateAndSignatures(Reader):
    def given(self):
        return {"frames": noise(2, 3)}


class TfliteInterpreter(Reader):
    def given(self):
        return {"x": noise(*TFLITE_SHAPE)}


class Tuning(Reader):
    def json(self, text):
        assert json.loads(Record.decode(text.encode()).encode()) == json.loads(text)


READERS = {reader.__name__.lower(): reader for reader in Reader.__subclasses__()}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("files"))
    return folder


@pytest.fixture
def cluster(monkeypatch):
    for name, value in (cluster_connection._SETTINGS | ray_cluster.ENVIRONMENT).items():
        monkeypatch.setenv(name, value)
    with ray_cluster.loopback_cluster() as running:
        yield running


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "reader"))
    # The pages share compiled code, but not what tuning finds.
    monkeypatch.setenv("TOGI_CACHE_DIR", str(files.with_name("manual-cache")))
    monkeypatch.setenv("TOGI_RECORDS", str(tmp_path / "tuning.jsonl"))
    monkeypatch.setenv(registry.FILES_VARIABLE, "")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: str(files / "encoder.onnx"))
    monkeypatch.syspath_prepend(tmp_path)  # so that the path is put back
    opencl_device()
    yield
    registry._REGISTERED.clear()


@pytest.mark.slow
@pytest.mark.parametrize("page", FOLLOWED)
def test_the_examples(page, folder, request):
    READERS.get(page.replace("-", ""), Reader)(request).follow(page)


def test_each_reader_has_its_page():
    assert {*READERS} <= {page.replace("-", "") for page in FOLLOWED}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    def is_broken(name, anchor):
        path = PAGES[page].parent / name if name else PAGES[page]
        return not path.exists() or (anchor and anchor not in anchors_of(path))

    links = re.findall(r"\]\((?!https?:)([^)# ]*)#?([^) ]*)\)", prose_of(PAGES[page]))
    assert [link for link in links if is_broken(*link)] == []
