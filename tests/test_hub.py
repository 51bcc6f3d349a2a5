"""`hf:` sources, against a hub that is a folder."""

import os
import subprocess
import sys
from pathlib import Path

import httpx2
import huggingface_hub
import onnx
import pytest
from huggingface_hub import errors
from numpy.testing import assert_array_equal
from support.graphs import noise
from support.small_models import scaling
from support.texts import operators

import togi
from togi.cli import main

X = noise(2, 3)
NET = "hf:owner/repo/onnx/net.onnx"
COMMIT = "c0ffee"


class FolderHub:
    """Like the real client, it stores blobs and gives links to them in a folder for the commit."""

    def __init__(self, root):
        self.remote, self.cache, self.requests = root / "remote", root / "downloads", []
        (self.remote / "onnx").mkdir(parents=True)
        (self.cache / "blobs").mkdir(parents=True)

    def publish(self, model, data=None):
        path = self.remote / "onnx" / "net.onnx"
        onnx.save(model, path, save_as_external_data=bool(data), location=data, size_threshold=0)
        return path

    def download(self, repository, name, revision):
        self.requests.append((repository, name, revision))
        if not (self.remote / name).exists():
            raise errors.EntryNotFoundError(name)
        link = self.cache / "snapshots" / COMMIT / name
        if not link.exists():
            blob = self.cache / "blobs" / str(len(self.requests))
            blob.write_bytes((self.remote / name).read_bytes())
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(blob)
        return str(link)


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    hub = FolderHub(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub.download)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "0")
    monkeypatch.chdir(tmp_path)
    return hub


def status_of(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    return stop.value.code


def test_every_function_takes_a_reference(hub):
    hub.publish(scaling())
    assert_array_equal(togi.compile(NET)(X), 2 * X)
    assert operators(togi.split(NET)[1]) == ["Mul"]
    assert_array_equal(togi.compat.onnxruntime.InferenceSession(NET).run(None, {"x": X})[0], 2 * X)
    assert hub.requests == [("owner/repo", "onnx/net.onnx", None)] * 3
    assert os.environ["HF_HUB_DISABLE_TELEMETRY"] == "1"
    assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY


@pytest.mark.parametrize("data", ["net.onnx_data", "重み" * 30], ids=["short", "long"])
def test_external_data_comes_from_the_same_commit(hub, data):
    model = scaling()
    onnx.helper.set_model_props(model, {"location": "Kyoto"})
    hub.publish(model, data)
    assert_array_equal(togi.compile(NET)(X), 2 * X)
    assert hub.requests[1:] == [("owner/repo", f"onnx/{data}", COMMIT)]


def test_data_outside_the_folder_is_not_fetched(hub):
    path = hub.publish(scaling(), "weights")
    path.write_bytes(path.read_bytes().replace(b"weights", b"../w.gz"))
    with pytest.raises(togi.ModelError, match="outside the model's folder"):
        togi.compile(NET)
    assert len(hub.requests) == 1


def test_an_empty_file_is_explained(hub):
    hub.publish(scaling()).write_bytes(b"")
    with pytest.raises(togi.ModelError, match="is empty"):
        togi.compile(NET)


def test_machine_code_is_refused_under_any_name(hub, capsys):
    togi.compile(scaling()).save(hub.remote / "onnx" / "net.onnx")
    assert status_of("inspect", NET) == 2
    assert "is machine code" in capsys.readouterr().err


def test_a_command_names_its_output_after_the_model(hub):
    hub.publish(scaling(), "weights")
    assert status_of("compile", NET) == 0
    assert_array_equal(togi.load("net.togi")(X), 2 * X)


@pytest.mark.parametrize(
    "command",
    [
        "run",
        "classify photo.jpg",
        "bench",
        "inspect",
        "verify",
        "convert -o a",
        "split --init a --predict b",
        "quantize --calibration a -o b",
    ],
)
def test_every_command_asks_the_hub(command, capsys):
    name, *rest = command.split()
    assert status_of(name, NET, *rest) == 2
    assert f"'{NET}' cannot be fetched: the repository has no such file" in capsys.readouterr().err


def test_a_file_with_such_a_name_is_still_a_file(hub):
    onnx.save(scaling(), "hf:net.onnx")
    assert status_of("inspect", "./hf:net.onnx") == 0
    assert_array_equal(togi.compile("./hf:net.onnx")(X), 2 * X)
    assert not hub.requests


@pytest.mark.parametrize("reference", ["hf:", "hf:owner/repo", "hf:owner/repo/", "hf://o/r/f", "hf:o/r/../f"])
def test_a_malformed_reference(hub, reference):
    with pytest.raises(togi.InputError, match="must have the form hf:OWNER/REPO/FILE"):
        togi.compile(reference)
    assert not hub.requests


def refusal(kind):
    return kind("No", response=httpx2.Response(401, request=httpx2.Request("GET", "/")))


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (refusal(errors.GatedRepoError), "is gated"),
        (refusal(errors.RepositoryNotFoundError), "does not exist, or is private"),
        (errors.LocalEntryNotFoundError("Offline"), "no copy is here"),
        (httpx2.ReadTimeout("Timed out.\nAt length"), "fetched: Timed out. Check"),
    ],
)
def test_a_failure_gives_its_cause(monkeypatch, error, message):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(togi.ModelError, match=message):
        togi.compile(NET)


def test_a_missing_extra_gives_one_line(monkeypatch, capsys):
    for module in ("huggingface_hub", "huggingface_hub.errors"):
        monkeypatch.setitem(sys.modules, module, None)
    assert status_of("inspect", NET) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith('pip install "togi[hub]"')


def test_a_cache_hit_imports_no_compiler(hub):
    hub.publish(scaling(), "weights")
    togi.compile(NET)
    script = """
import sys, togi
assert "huggingface_hub" not in sys.modules
import huggingface_hub
huggingface_hub.hf_hub_download = lambda repository, name, revision: f"{sys.argv[1]}/{name}"
print(togi.compile(sys.argv[2])([[1] * 3] * 2).sum(), *sys.modules)
"""
    command = [sys.executable, "-c", script, hub.cache / "snapshots" / COMMIT, NET]
    sources = {"PYTHONPATH": str(Path(togi.__file__).parents[1])}
    total, *modules = subprocess.check_output(command, text=True, env=os.environ | sources).split()
    assert total == "12.0"
    assert not {"onnx", "onnx_ir", "llvmlite"} & set(modules)
