"""What each release stored must open in this one, and mean the same. See CONTRIBUTING.md."""

import json
import sys
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

import togi
from togi import host
from togi.analyze.profile import Profile
from togi.delegates.auto.allow_list import AllowList
from togi.delegates.config import read_config
from togi.records import RecordFile

SAMPLES = Path(__file__).with_name("samples")
each_release = pytest.mark.parametrize("release", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)


def meanings_of(release):
    return json.loads((release / "meanings.json").read_text("utf-8"))


def assert_repeats_its_calls(model, record):
    """The arrays are named `CALL in INPUT` and `CALL out OUTPUT`."""
    with np.load(record) as arrays:
        assert arrays.files
        for _, names in groupby(arrays.files, lambda name: name.split()[0]):
            sides = {"in": {}, "out": {}}
            for name in names:
                _, side, tensor = name.split(" ", 2)
                sides[side][tensor] = arrays[name]
            outputs = model.run(sides["in"])
            for tensor, expected in sides["out"].items():
                np.testing.assert_array_equal(outputs[tensor], expected, strict=True)


def test_this_release_has_its_samples():
    assert len(list((SAMPLES / togi.__version__).glob("*.togi"))) >= 6


@pytest.mark.skipif(host.architecture() != "x86_64", reason="the samples are x86-64 code")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*/*.togi")), ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_a_model_runs_and_can_be_saved_again(path, threads, tmp_path):
    togi.load(path).save(again := tmp_path / "again.togi")
    for file in path, again:
        assert_repeats_its_calls(togi.load(file, threads=threads), f"{path}.npz")


@pytest.mark.skipif((host.architecture(), sys.platform) != ("x86_64", "linux"), reason="it is for Linux")
@each_release
def test_an_exported_library_runs(release):
    assert_repeats_its_calls(togi.load(release / "library.so"), release / "library.so.npz")


@each_release
def test_tuning_records(release):
    found = [asdict(record) for record in RecordFile(release / "tuning.jsonl").read()]
    expected = meanings_of(release)["records"]
    assert [{key: record[key] for key in expected[0]} for record in found] == expected


@each_release
def test_a_profile(release):
    profile = Profile.from_json((release / "profile.json").read_text("utf-8"))
    assert {each.name: each.seconds for each in profile.kernels} == meanings_of(release)["kernel_seconds"]


@each_release
@pytest.mark.parametrize("name", ["togi.toml", "context.json"])
def test_a_configuration(release, name):
    config = read_config(release / name)
    assert (config.delegates, config.cache_key) == (("onnxruntime",), "sample")
    policy = config.policy
    assert (policy.most_subgraphs, policy.tolerance, policy.options.opt_level) == (3, 0.01, 1)


@each_release
def test_an_allow_list(release):
    assert AllowList.load([release / "allow_list.json"]).ban("openvino").reason == "a sample"
