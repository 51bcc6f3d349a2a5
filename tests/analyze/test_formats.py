import json
from xml.etree import ElementTree

import pytest
from support.made_up_profiles import diamond

from togi import InputError
from togi.analyze import Profile
from togi.analyze.graphml import graphml
from togi.analyze.perfetto import perfetto_trace

HOSTILE = "</script><b>&\"']]>\u2028名"
GRAPHML = {"": "http://graphml.graphdrawing.org/xmlns"}


def test_json_comes_back_equal_and_may_hold_more():
    profile = diamond(HOSTILE)
    assert Profile.from_json(profile.to_json(other=diamond())) == profile


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda fields: fields.update(format=99), "its format is 99"),
        (lambda fields: fields.pop("kernels"), "'kernels' is missing"),
        (lambda fields: fields.update(total_seconds="1"), "'total_seconds' has a wrong value"),
        (lambda fields: fields.update(total_seconds=float("nan")), "'total_seconds' has a wrong value"),
        (lambda fields: fields["kernels"][0].update(kind="<b>"), "'kind' has a wrong value"),
        (lambda fields: fields["edges"][0].update(target=4), "a kernel that it lacks"),
        (lambda fields: fields.update(critical_path=["other"]), "a kernel that it lacks"),
        (lambda fields: fields["events"][0].update(thread=2), "a thread that it lacks"),
    ],
)
def test_damaged_json_is_refused(change, cause):
    change(fields := json.loads(diamond().to_json()))
    with pytest.raises(InputError, match=cause):
        Profile.from_json(json.dumps(fields))


@pytest.mark.parametrize("text", ["", "[]", "[" * 100_000, b"\xff\xfe\x00"])
def test_what_is_no_json_object_is_refused(text):
    with pytest.raises(InputError, match="is not a profile"):
        Profile.from_json(text)


def test_a_perfetto_trace_has_a_slice_for_each_event_and_counts_the_arena():
    events = json.loads(perfetto_trace(diamond(HOSTILE)))["traceEvents"]
    slices = {
        e["name"].removesuffix(HOSTILE): (e["tid"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"
    }
    assert slices["slow"] == pytest.approx((1, 2000, 5000)) and slices["quick"] == pytest.approx(
        (2, 2000, 500)
    )
    assert [e["args"]["bytes"] for e in events if e["ph"] == "C"] == [4096, 6144, 2048, 0]


def test_graphml_declares_its_keys_and_keeps_names_as_text():
    root = ElementTree.fromstring(graphml(diamond(HOSTILE + "\x00\ud800")).encode())
    keys = {key.get("id"): key for key in root.findall("key", GRAPHML)}
    nodes = {
        node.get("id"): {keys[data.get("key")].get("attr.name"): data.text for data in node}
        for node in root.findall("graph/node", GRAPHML)
    }
    assert nodes["k1"]["label"] == f"slow{HOSTILE}\\x00\\ud800" and float(nodes["k1"]["seconds"]) == 0.005
    assert [node["critical"] for node in nodes.values()] == ["true", "true", "false", "true"]
    edges = [(edge.get("source"), edge.get("target")) for edge in root.findall("graph/edge", GRAPHML)]
    assert edges == [("k0", "k1"), ("k0", "k2"), ("k1", "k3"), ("k2", "k3"), ("k0", "k3")]
