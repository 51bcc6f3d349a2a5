import json
import sys
from dataclasses import replace

import pytest
from support.files import shared_file
from support.manual import first_example
from support.vaip import vaip_document, written

from togi import TogiError
from togi.delegates import CompileOptions
from togi.delegates.config import read_config
from togi.delegates.policy import Policy, TrialTerms

PLAINEST = CompileOptions(opt_level=0, prefetch=False, preassign=False, concat_in_place=False)
SAVINGS = {
    "as it is": lambda text: text.encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "UTF-16 with no BOM": lambda text: text.encode("utf-16-le"),
}
TOML = """
delegates = ["gpu", "onnxruntime:provider=CPU"]
strict = true
most_subgraphs = 4
least_nodes = 2
check_subgraphs = true
tolerance = 0.01
dump_operators = true
time_subgraphs = true
cache_dir = "キャッシュ"
cache_key = "net"

[settings.openvino]
device = "NPU"

[options]
opt_level = 1
prefetch = false
preassign = false
concat_in_place = false
quantized_in_float = true

[auto]
seconds = 5
allow_lists = ["lists/ours.json"]
"""


@pytest.fixture
def read(tmp_path):
    return lambda document: read_config(written(tmp_path, document))


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", ["vaip_config.optimum-amd.json", "vaip_config.optimum-amd-notebook.json"])
def test_real_files_load_however_they_were_saved(name, saving, tmp_path):
    text = shared_file(f"vaip/{name}").read_text()
    (tmp_path / name).write_bytes(SAVINGS[saving](text))
    limit = json.loads(text)["passes"][-1]["passDpuParam"]["xcompilerAttrs"]["dpu_subgraph_num"]["intValue"]
    config = read_config(tmp_path / name)
    assert config.policy == Policy(most_subgraphs=limit, options=PLAINEST)
    assert config.settings == {"vitisai": {"config_file": str(tmp_path / name)}}


@pytest.mark.parametrize("saving", SAVINGS)
def test_toml_sets_everything(saving, tmp_path):
    (tmp_path / "togi.toml").write_bytes(SAVINGS[saving](TOML))
    config = read_config(tmp_path / "togi.toml")
    assert config.delegates == ("gpu", "onnxruntime:provider=CPU")
    assert config.settings == {"openvino": {"device": "NPU"}}
    assert (config.cache_dir, config.cache_key) == (tmp_path / "キャッシュ", "net")
    assert config.policy == Policy(
        strict=True,
        most_subgraphs=4,
        least_nodes=2,
        check_subgraphs=True,
        tolerance=0.01,
        dump_operators=True,
        time_subgraphs=True,
        options=replace(PLAINEST, opt_level=1, quantized_in_float=True),
        trial=TrialTerms(seconds=5, allow_lists=(tmp_path / "lists" / "ours.json",)),
    )


@pytest.mark.parametrize(
    ("name", "value", "policy"),
    [
        ("dpu_subgraph_num", 3, Policy(most_subgraphs=3)),
        ("opt_level", 2, Policy(options=CompileOptions(opt_level=2))),
        ("opt_level", 65536, Policy(options=CompileOptions(opt_level=3))),
        ("debug_mode", "debug", Policy(check_subgraphs=True)),
        ("dump_subgraph_ops", True, Policy(dump_operators=True)),
        ("profile", 2, Policy(time_subgraphs=True)),
        ("profile", {"intValue": 0.0}, Policy()),
        ("prefetch", False, Policy(options=CompileOptions(prefetch=False))),
        ("preassign", False, Policy(options=CompileOptions(preassign=False))),
        ("disable_std_quant", True, Policy(options=CompileOptions(quantized_in_float=True))),
        ("concat_skip_code_gen", False, Policy(options=CompileOptions(concat_in_place=False))),
        ("enable_matmul_to_conv", True, Policy()),
    ],
)
def test_each_attribute_sets_its_own_field_alone(read, name, value, policy):
    assert read(vaip_document(**{name: value})).policy == policy


@pytest.mark.parametrize(
    "wrapper",
    [
        {"intValue": 1},
        {"uintValue": 1},
        {"int_value": "1"},
        {"uint_value": 1.0},
        {"stringValue": "1"},
        {"intValues": [1]},
        {"string_values": ["1"]},
        {"intValue": 1, "_comment": "one"},
    ],
)
def test_any_wrapper_will_do(read, wrapper):
    assert read(vaip_document(dpu_subgraph_num=wrapper)).policy.most_subgraphs == 1


def test_an_empty_wrapper_holds_protobufs_default(read):
    policy = read(vaip_document(opt_level={}, prefetch={}, debug_mode={})).policy
    assert policy == Policy(options=CompileOptions(opt_level=0, prefetch=False))


def test_keys_may_be_in_snake_case(read, tmp_path):
    step = {"pass_dpu_param": {"xcompiler_attrs": {"opt_level": {"int_value": 1}}}}
    config = read({"passes": [step], "cache_dir": str(tmp_path), "cache_key": "k", "novelty": [1]})
    assert (config.policy.options.opt_level, config.cache_dir, config.cache_key) == (1, tmp_path, "k")


def test_a_target_picks_passes_and_overrides_them_key_by_key(read):
    def step(name, **attributes):
        return {**vaip_document(**attributes)["passes"][0], "name": name}

    passes = [step("a", opt_level=1, dpu_subgraph_num=5), step("b", dpu_subgraph_num=6)]
    passes.append({**step("off", opt_level=0), "disabled": True})
    targets = [
        {
            "name": "X1",
            "pass": ["a", "off"],
            "targetOpts": {"xcompilerAttrs": {"opt_level": {"intValue": 2}}},
        },
        {"name": "X2", "pass": ["b"]},
    ]

    def in_force(**choice):
        policy = read({"passes": passes, "targets": targets, **choice}).policy
        return policy.options.opt_level, policy.most_subgraphs

    assert in_force() == (1, 6)
    assert in_force(target="X1") == (2, 5)
    assert in_force(target="X2") == (3, 6)
    with pytest.raises(TogiError, match=r"target must be one of the file's targets \(X1, X2\), not 'X3'"):
        in_force(target="X3")


def test_a_context_file_from_windows(read, caplog):
    top = vaip_document(dpu_subgraph_num=7) | {"cacheDir": "C:\\temp\\me\\vaip\\.cache", "cacheKey": "old"}
    top["sessionOptions"] = {
        "cacheKey": "retinaface",
        "opt_level": "1",
        "config_file": "C:\\vaip_config.json",
    }
    config = read({"metaDef": [{"id": "a", "device": "DPU"}], "config": top, "fixInfo": {"x": 6}})
    assert config.policy == Policy(most_subgraphs=7, options=CompileOptions(opt_level=1))
    assert (config.cache_dir, config.cache_key, config.settings) == (None, "retinaface", {})
    assert "config.cacheDir is a Windows path" in caplog.text


def test_no_module_that_a_file_names_is_imported(read, tmp_path, monkeypatch):
    (tmp_path / "named_pass.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    step = {"plugin": "named_pass", "pyExt": {"moduleName": "named_pass", "methodName": "rules"}}
    assert read({"passes": [step]}).policy == Policy()
    assert "named_pass" not in sys.modules


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (vaip_document(opt_level=4), r"xcompilerAttrs\.opt_level\.intValue must be .* 0 to 3, not 4"),
        (vaip_document(opt_level=True), "opt_level.boolValue must be a whole number"),
        (vaip_document(dpu_subgraph_num=-1), "dpu_subgraph_num.intValue must be a whole number from 0 up"),
        (vaip_document(dpu_subgraph_num={"intValue": 1.5}), "dpu_subgraph_num"),
        (vaip_document(dpu_subgraph_num={"intValues": [1, 2]}), "dpu_subgraph_num must be one value"),
        (vaip_document(prefetch={"boolValu": True}), "prefetch must be one value"),
        (vaip_document(debug_mode="fast"), "debug_mode.stringValue must be 'performance' or 'debug'"),
        (vaip_document(profile="often"), "profile.stringValue must be true or false"),
        ({"passes": {}}, "passes must be a list"),
        ({"passes": [3]}, r"passes\[0\] must be a table"),
        ({"cacheDir": 3}, "cacheDir must be text"),
        ({"cacheKey": "a", "cache_key": "b"}, "cache_key and cacheKey disagree"),
        ({"name": "a package"}, "neither a vaip_config.json nor a context.json"),
        ([], "the content must be a table"),
        ("stirct = true", r"the key stirct is unknown\. Did you mean strict\?"),
        ("[options]\nopt_level = 'high'", "options.opt_level must be a whole number"),
        ("delegates = [1]", r"delegates\[0\] must be text"),
        ("[auto]\nseconds = nan", "auto.seconds must be a number above 0"),
        ("least_nodes = 0", "least_nodes must be a whole number from 1 up"),
        ("strict = ", "not valid TOML.*line 1|not valid TOML.*end of document"),
        ('{"passes": [,]}', "not valid JSON.*line 1"),
    ],
)
def test_a_wrong_value_names_its_key(read, document, message):
    with pytest.raises(TogiError, match=message):
        read(document)


@pytest.mark.parametrize("key", ["..", ".", "../up", "/tmp/x", "a/b", "a\\b", "C:", "a\0b", "x" * 256])
def test_a_cache_key_is_never_a_path(read, key):
    with pytest.raises(TogiError, match="cacheKey must be the name of one folder"):
        read({"cacheKey": key})


def test_the_manuals_example_shows_the_defaults(read):
    policy = read(first_example("delegate-configuration", "toml")).policy
    assert replace(policy, trial=TrialTerms()) == Policy(most_subgraphs=4)


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "model.json").write_bytes(b"\x08\x09\xff\xfe\x80")
    for path, message in [("none.toml", "No such file"), (".", "directory"), ("model.json", "not text")]:
        with pytest.raises(TogiError, match=message):
            read_config(tmp_path / path)
    with pytest.raises(TogiError, match="must be the path"):
        read_config({"passes": []})
