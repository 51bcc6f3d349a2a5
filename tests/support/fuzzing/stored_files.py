"""Damaged .togi files, tuning records and configuration files."""

import io
import json
import os
import struct
import tomllib
import zlib
from dataclasses import asdict
from functools import cache, partial
from unittest import mock

import numpy as np

import togi
from support.fuzzing.damage import awkward_integer, damaged_as, damaged_bytes
from support.graphs import noise, single
from support.small_models import scaling
from support.tflite_graphs import counted_lookup
from support.tuning import convolution, products, tasks_of
from support.vaip import vaip_document
from togi.delegates.config import read_config
from togi.delegates.config.applying import put_in_force
from togi.model import artifact_for
from togi.records import RecordFile
from togi.runtime.artifact_file import FORMAT_VERSION, MAGIC, write_artifact
from togi.runtime.metadata import encode_artifact
from togi.targets import resolve_target


def _json(tree):
    return json.dumps(tree).encode()


@cache
def artifacts():
    """With a free dimension, a count, and a variable and a check."""
    sources = (
        scaling(shape=("n", 3)),
        single("NonZero", noise(4), dtype=np.int64)[0],
        counted_lookup().content(),
    )
    models = [togi.compile(source, threads=1, cache=False) for source in sources]
    return [artifact_for(model, _zeros_for(model)) for model in models]


def _zeros_for(model):
    return [np.zeros([n if isinstance(n, int) else 2 for n in x.shape], x.dtype) for x in model.inputs]


def prepare_artifact(random, folder):
    """A file that is damaged by chance must be refused. One whose checksum fits is trusted, and never run."""
    artifact, path = random.choice(artifacts()), folder / "model.togi"
    write_artifact(artifact, file := io.BytesIO())
    if is_by_chance := random.random() < 0.3:
        at = random.choice([64, 2048, len(file.getvalue())])
        content = damaged_bytes(file.getvalue()[:at], random) + file.getvalue()[at:]
    else:
        header = damaged_as(_json, json.loads(_json(encode_artifact(artifact))), random, any_type=True)
        content = MAGIC + struct.pack(
            "<I4x3Q", FORMAT_VERSION, len(header), len(artifact.code), artifact.weights.size
        )
        content += header
        for section in artifact.code, artifact.weights.tobytes():
            content += bytes(-len(content) % 4096) + section
        content += struct.pack("<I", zlib.crc32(content))
    path.write_bytes(content)

    def attempt(report):
        model = togi.load(path, threads=1)
        assert not is_by_chance or content == file.getvalue(), "damage went unnoticed"
        repr(model)
        if all(x.shape == y.shape for x, y in zip(model.inputs, artifact.inputs, strict=False)):
            model._prepare(_zeros_for(model), None, ())  # All that a call does short of entering the code
        model.save(folder / "again.togi")
        return "read"

    return attempt


@cache
def tuned_models():
    """Each with its result, and with a choice for each of its kernels that holds the default."""
    target, found = resolve_target("native"), []
    for proto in products(16, 40, rows=7), convolution(4, 6):
        model = togi.compile(proto, threads=1, cache=False)
        x = noise(*model.inputs[0].shape)
        schedules = [kernel.schedule.split("; ")[0] for kernel in artifact_for(model, [x]).kernels]
        fields = {"version": 1, "kind": "choice", "target": target.core_key, "time": 1.0}
        lines = [
            fields | {"kernel": task.key, "answer": each} for task in tasks_of(proto) for each in schedules
        ]
        found.append((proto, x, model(x), lines))
    return found


def prepare_records(random, folder):
    """Whatever the records say, the model must give its result."""
    proto, x, expected, lines = random.choice(tuned_models())
    lines, path = random.sample(lines, random.randint(1, len(lines))), folder / "records.jsonl"
    manner = random.random()
    if manner < 0.5:
        content = _json_lines([line | {"answer": _other_schedule(line["answer"], random)} for line in lines])
    elif manner < 0.8:
        content = damaged_as(_json_lines, lines, random, any_type=True)
    else:
        content = damaged_bytes(_json_lines(lines), random)
    path.write_bytes(content)

    def attempt(report):
        RecordFile(folder / "merged.jsonl").merge(RecordFile(path))
        with mock.patch.dict(os.environ, TOGI_RECORDS=str(path)):
            y = togi.compile(proto, threads=1, cache=False)(x)
        np.testing.assert_allclose(y, expected, rtol=0, atol=2e-5 * np.abs(expected).max())
        return "ran"

    return attempt


def _json_lines(lines):
    return b"\n".join(map(_json, lines))


def _other_schedule(text, random):
    """It stays well formed more often than not."""
    axis = f"{random.choice('iik')}{random.randrange(4)}"
    loop = f"{axis}:{abs(awkward_integer(random))}"
    words = text.replace("(", "( ").replace(")", " )").split()
    at = random.randrange(len(words))
    match random.randrange(4):
        case 0:
            words[at] = f"{words[at].partition(':')[0]}:{abs(awkward_integer(random))}"
        case 1:
            words[at] = random.choice([axis, loop])
        case 2:
            words[:0] = ["blocks(", loop, ")"]
        case _:
            words.append(random.choice([f"mixed({axis})", f"dot({random.randrange(5)})", "prefetch"]))
    return " ".join(words).replace("( ", "(").replace(" )", ")")


_TOML = """
delegates = ["openvino:device=CPU", "gpu"]
strict = false
most_subgraphs = 4
least_nodes = 1
tolerance = 0.001
cache_dir = "build"
cache_key = "net"
settings = {openvino = {device = "NPU"}}
options = {opt_level = 3, prefetch = true}
auto = {seconds = 300, allow_lists = ["drivers.json"]}
"""
_VAIP = vaip_document(dpu_subgraph_num=4, opt_level=2, debug_mode="debug", profile={"intValues": [1]}) | {
    "targets": [{"name": "npu", "pass": ["fuse_DPU"], "targetOpts": {"xcompilerAttrs": {"prefetch": True}}}],
    "target": "npu",
    "cacheKey": "net",
    "providerOptions": {"opt_level": "1", "encryption_key": "secret"},
}


def _toml(tree):
    def spelled(value):
        if isinstance(value, dict):
            return f"{{{', '.join(pairs(value))}}}"
        return f"[{', '.join(map(spelled, value))}]" if isinstance(value, list) else json.dumps(value)

    def pairs(table):
        return [f"{key} = {spelled(value)}" for key, value in table.items() if value is not None]

    return "\n".join(pairs(tree)).encode()


def prepare_configuration(random, folder):
    own = tomllib.loads(_TOML)
    name, tree, write = random.choice(
        [
            ("togi.toml", own, _toml),
            ("vaip.json", _VAIP, _json),
            ("context.json", {"config": _VAIP | {"togi": own}}, _json),
        ]
    )
    if random.random() < 0.3:
        content = damaged_bytes(write(tree).decode().encode(random.choice(["utf-8", "utf-16"])), random)
    else:
        content = damaged_as(write, tree, random, any_type=True)
    (folder / name).write_bytes(content)
    return partial(_configure, folder / name)


def _configure(path, report):
    # Putting it in force clears old reports from its folder, and a damaged name may lead anywhere.
    with mock.patch("togi.delegates.config.applying.remove_subgraph_reports"):
        config, _ = put_in_force(read_config(path), None, False, False, "0" * 64)
    os.fsencode(config.policy.report_folder or "")
    asdict(config)
    return "read"
