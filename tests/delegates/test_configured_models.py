"""What each setting of a configuration does to a model."""

import gc
import json

import numpy as np
import pytest
from support.delegates import Picky, devices_of
from support.files import shared_file
from support.graphs import model_of, node, noise
from support.opencl import opencl_device
from support.vaip import vaip_document, written

import togi
from togi.delegates import onnxruntime
from togi.delegates.agreement import disagreement
from togi.delegates.config import read_config
from togi.delegates.opencl import OpenClDelegate
from togi.model import program_of

X = noise(8, 16)
SMALL, LARGE = noise(16, 16) / 4, noise(16, 256) / 4
Y = np.maximum(X @ SMALL, 0) @ LARGE


def two_products():
    nodes = [node("MatMul", "x small", "a"), node("Relu", "a", "b"), node("MatMul", "b large")]
    return model_of(nodes, {"x": X}, {"small": SMALL, "large": LARGE})


class Drifting(Picky):
    """It goes wrong from a subgraph's second call."""

    def compile(self, subgraph, options):
        run, errors = super().compile(subgraph, options), iter([0])
        return lambda inputs: [y + np.float32(next(errors, 1)) for y in run(inputs)]


class OpenClSpy(OpenClDelegate):
    def compile(self, subgraph, options):
        runner = super().compile(subgraph, options)
        self.executable = runner.executable
        return runner


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "ryzen" / "net"


@pytest.fixture
def config(tmp_path, folder):
    places = {"cacheDir": str(folder.parent), "cacheKey": folder.name}
    return lambda **attributes: written(tmp_path, vaip_document(**attributes) | places)


@pytest.fixture
def on_opencl(config):
    def compiled(source, **attributes):
        opencl_device()
        model = togi.compile(source, delegates=(spy := OpenClSpy()), config=config(**attributes), strict=True)
        assert "cpu" not in devices_of(model).values()
        return model, spy.executable

    return compiled


def report(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def assert_right(model):
    np.testing.assert_allclose(model(X), Y, atol=1e-4)


@pytest.mark.parametrize(("limit", "delegated"), [(0, ""), (1, "y"), (2, "ay")])
def test_dpu_subgraph_num_keeps_the_most_valuable(config, limit, delegated):
    model = togi.compile(two_products(), delegates=Picky(but="Relu"), config=config(dpu_subgraph_num=limit))
    assert "".join(name for name, device in devices_of(model).items() if device == "picky") == delegated
    assert_right(model)


def test_opt_level_chooses_the_schedules(on_opencl):
    source = model_of([node("MatMul", "x w")], {"x": X}, {"w": LARGE})
    items = {}
    for level in (0, 1):
        model, executable = on_opencl(source, opt_level=level)
        np.testing.assert_allclose(model(X), X @ LARGE, atol=1e-4)
        items[level] = np.prod(executable.module.launches[-1].items)
    assert items[0] == Y.size > items[1]


@pytest.mark.parametrize("prefetch", [False, True])
@pytest.mark.parametrize("preassign", [False, True])
def test_prefetch_and_preassign_fill_the_device_at_load(on_opencl, prefetch, preassign):
    source = model_of([node("MatMul", "x w")], {"x": X}, {"w": LARGE})
    model, executable = on_opencl(source, opt_level=0, prefetch=prefetch, preassign=preassign)
    assert tuple(map(bool, executable.resident_bytes)) == (prefetch, preassign)
    np.testing.assert_allclose(model(X), X @ LARGE, atol=1e-4)
    assert all(executable.resident_bytes)


def test_concat_skip_code_gen_saves_the_copies(on_opencl):
    nodes = [node("MatMul", "x v", "a"), node("MatMul", "x w", "b"), node("Concat", "a b", axis=1)]
    source, launches = model_of(nodes, {"x": X}, {"v": SMALL, "w": LARGE}), {}
    for skips in (False, True):
        model, executable = on_opencl(source, opt_level=0, concat_skip_code_gen=skips)
        np.testing.assert_allclose(model(X), X @ np.hstack([SMALL, LARGE]), atol=1e-4)
        launches[skips] = len(executable.module.launches)
    assert launches[False] > launches[True] == 2


def test_disable_std_quant_runs_a_quantised_group_in_float(on_opencl):
    x, w = (np.int8(np.clip(40 * values, -127, 127)) for values in (X, LARGE))
    nodes = [
        node("DequantizeLinear", "x s z", "real_x"),
        node("DequantizeLinear", "w s z", "real_w"),
        node("MatMul", "real_x real_w", "product"),
        node("QuantizeLinear", "product t z"),
    ]
    constants = {"w": w, "s": np.float32(0.025), "t": np.float32(0.05), "z": np.int8(0)}
    source = model_of(nodes, {"x": x}, constants, dtype=np.int8)
    exact = np.clip(x.astype(float) @ w * 0.025**2 / 0.05, -128, 127)
    for in_float in (False, True):
        model, executable = on_opencl(source, opt_level=0, disable_std_quant=in_float)
        assert np.abs(model(x) - exact).max() < 0.51
        [weights] = [each for each in executable.upload_weights() if each.values.size >= w.size]
        assert (weights.values.dtype.kind == "f") is in_float


def test_debug_mode_checks_every_call(config, folder, caplog):
    unchecked = togi.compile(two_products(), delegates=Drifting(), config=config(debug_mode="performance"))
    assert_right(unchecked)
    np.testing.assert_allclose(unchecked(X), Y + 1, atol=1e-4)

    checked = togi.compile(two_products(), delegates=Drifting(), config=config(debug_mode="debug"))
    assert_right(checked)
    assert not caplog.text
    assert_right(checked)
    assert "picky failed to run subgraph 1: 'y' differs from the CPU's result" in caplog.text
    assert all("differs" in each["reason"] for each in report(folder, "vitisai_ep_report")["nodeStat"])

    strict = togi.compile(
        two_products(), delegates=Drifting(), config=config(debug_mode="debug"), strict=True
    )
    assert_right(strict)
    with pytest.raises(togi.TogiError, match="'y' differs"):
        strict(X)


def test_dump_subgraph_ops_and_profile(config, folder):
    model = togi.compile(
        two_products(), delegates=Picky(but="Relu"), config=config(dump_subgraph_ops=True, profile=1)
    )
    [product] = report(folder, "subgraph_2_ops")["nodes"]
    assert (product["opType"], product["input"], product["output"]) == ("MatMul", ["b", "large"], ["y"])
    assert_right(model)
    assert report(folder, "subgraph_1_profile")["calls"] == 1
    model(X), model(X)
    del model
    gc.collect()
    profile = report(folder, "subgraph_2_profile")
    assert profile["calls"] == 3
    assert 0 < profile["bestSeconds"] <= min(profile["firstSeconds"], profile["meanSeconds"])

    togi.compile(two_products(), delegates=Picky(), config=config(dump_subgraph_ops=False, profile=0))(X)
    assert not list(folder.glob("subgraph_*"))


def test_the_attributes_leave_the_cpus_code_alone(config):
    attributes = config(opt_level=0, concat_skip_code_gen=False, disable_std_quant=True, dpu_subgraph_num=0)
    plain, configured = (togi.compile(two_products(), delegates=[], config=c) for c in (None, attributes))
    assert program_of(configured).code == program_of(plain).code


def test_the_cache_folder_gets_the_code_and_the_reports(config, folder, tmp_path):
    togi.compile(two_products(), delegates=Picky(but="Relu"), config=config())
    assert list(folder.glob("*.togi"))
    assert not list(tmp_path.glob("cache/*.togi"))
    definitions = report(folder, "context")["metaDef"]
    assert [(each["device"], each["inputs"], each["nodes"]) for each in definitions] == [
        ("picky", ["x"], ["a"]),
        ("picky", ["b"], ["y"]),
    ]
    operators = report(folder, "vitisai_ep_report")
    assert [list(each.values()) for each in operators["deviceStat"]] == [
        ["all", 3, ["::MatMul", "::Relu"]],
        ["picky", 2, ["::MatMul"]],
        ["CPU", 1, ["::Relu"]],
    ]
    assert operators["subgraphStat"] == [{"device": "picky", "count": 2}]
    assert "it has no Relu" in operators["nodeStat"][1]["reason"]


def test_context_json_is_read_back_without_secrets(tmp_path, folder):
    text = f"""
        delegates = ["onnxruntime:provider=CPU"]
        settings.vitisai = {{ target = "X1", encryption_key = "c0ffee" }}
        cache_dir = "{folder.parent}"
        cache_key = "net"
        strict = true
        most_subgraphs = 3
        check_subgraphs = true
        options = {{ opt_level = 1, prefetch = false }}
        auto = {{ seconds = 9, allow_lists = ["ours.json"] }}
    """
    assert_right(togi.compile(two_products(), config=(path := written(tmp_path, text))))
    first, second = read_config(path), read_config(context := folder / "context.json")
    assert (second.policy, second.delegates, second.cache_dir) == (
        first.policy,
        first.delegates,
        first.cache_dir,
    )
    assert second.settings == {"vitisai": {"target": "X1"}}
    before = context.read_text()
    assert set(devices_of(togi.compile(two_products(), config=context)).values()) == {"onnxruntime"}
    assert context.read_text() == before


def test_a_context_json_of_ryzen_ais_is_not_overwritten(config, folder):
    folder.mkdir(parents=True)
    (theirs := folder / "context.json").write_text(text := f'{{"config": {config().read_text()}}}')
    togi.compile(two_products(), delegates=Picky(), config=theirs)
    assert theirs.read_text() == text
    assert len(report(folder, "context.togi")["metaDef"]) == 1


def test_no_weights_are_cached_for_a_file_that_asks_for_encryption(tmp_path):
    assert_right(
        togi.compile(two_products(), delegates=[], config=written(tmp_path, {"encryptionKey": "ab"}))
    )
    assert not list(tmp_path.rglob("*.togi"))


def test_a_folder_that_cannot_be_written_costs_a_warning(config, folder, caplog):
    folder.parent.write_text("a file")
    assert_right(togi.compile(two_products(), delegates=Picky(), config=config()))
    assert "context.json' cannot be written" in caplog.text


def test_without_vitisai_a_vaip_file_alone_means_the_cpu(tmp_path, caplog):
    real = shared_file("vaip/vaip_config.optimum-amd.json")
    assert_right(model := togi.compile(two_products(), config=real))
    model.save(tmp_path / "net.togi")
    assert "Install AMD's Ryzen AI Software" in caplog.text
    [path] = tmp_path.glob("cache/*/vitisai_ep_report.json")
    assert {each["reason"][:22] for each in json.loads(path.read_text())["nodeStat"]} == {
        "vitisai is unavailable"
    }
    with pytest.raises(togi.TogiError, match="vitisai needs"):
        togi.compile(two_products(), config=real, strict=True)


def test_vitisai_gets_the_file_and_a_cache_of_its_own(config, folder, monkeypatch):
    given, real_session = {}, onnxruntime._session

    def session(model, settings, provider, options):
        given[provider] = options
        found = real_session(model, settings, "CPUExecutionProvider", {})
        found.get_providers = lambda: [provider]
        return found

    monkeypatch.setattr(onnxruntime, "_providers", lambda: ["VitisAI", "CPU"])
    monkeypatch.setattr(onnxruntime, "_session", session)
    assert_right(togi.compile(two_products(), config=(path := config()), strict=True))
    options = given["VitisAIExecutionProvider"]
    assert (options["config_file"], options["cache_dir"]) == (str(path), str(folder / "vitisai"))
    assert options["cache_key"] != folder.name


@pytest.mark.parametrize(
    ("actual", "expected", "quantized", "agrees"),
    [
        (X * np.float32(1.0005), X, False, True),
        (X * np.float32(1.002), X, False, False),
        (X * np.float32("nan"), X, True, False),
        (X[:1], X, False, False),
        (None, X, False, False),
        (np.int8([-128, -128, 95]), np.int8([-128, -128, 100]), True, True),
        (np.int8([-128, -128, 95]), np.int8([-128, -128, 100]), False, False),
        (np.int8([-128] * 1000), np.int8([-128] * 999 + [127]), True, False),
        (np.int64([1, 1000]), np.int64([2, 1000]), True, False),
        ([{"a": 1.0001}, {"a": 2.0}], [{"a": 1.0}, {"a": 2.0}], False, True),
        ([X, X], [X, -X], False, False),
        ([X, X[:1]], [X], False, False),
        (np.array(["a"], object), np.array(["b"], object), False, False),
    ],
)
def test_what_counts_as_the_cpus_answer(actual, expected, quantized, agrees):
    assert (disagreement({"y": actual}, {"y": expected}, 1e-3, quantized=quantized) is None) is agrees
