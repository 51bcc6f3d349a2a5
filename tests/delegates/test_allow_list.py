import pytest
from support.vaip import written

from togi import TogiError
from togi.delegates import Device
from togi.delegates.auto.allow_list import AllowList


@pytest.fixture
def with_rules(tmp_path):
    return lambda *rules: AllowList.load([written(tmp_path, {"format": 1, "rules": rules})])


def denies(allow_list, driver="1", delegate="acme", name="Acme X [rev 2]", vendor="Acme Corp.", kind="gpu"):
    rule = allow_list.ruling(delegate, Device(name, kind, vendor, driver))
    return bool(rule and rule.denies)


@pytest.mark.parametrize(
    ("driver", "denied"),
    [
        ("8.99", False),
        ("9", True),
        ("9.0.0", True),
        ("10.2", True),
        ("10.09+debian", True),
        ("r32 build 10.9.1-abc", True),
        ("10.10", False),
        ("10.10.0", False),
        ("100", False),
        ("unknown", False),
    ],
)
def test_versions_compare_as_numbers(with_rules, driver, denied):
    assert (
        denies(with_rules({"status": "denied", "driver_from": "9.0", "driver_below": "10.10"}), driver)
        is denied
    )


def test_every_condition_must_hold(with_rules):
    rule = {"status": "denied", "delegate": "acme", "vendor": "ACME*", "device": "*[rev 2]", "kind": "gpu"}
    rules = with_rules(rule | {"driver": "1*"})
    assert denies(rules)
    for other in [
        {"delegate": "b"},
        {"vendor": "Not Acme"},
        {"name": "Acme 2"},
        {"kind": "npu"},
        {"driver": "2"},
    ]:
        assert not denies(rules, **other)


def test_a_users_rule_overrides_a_shipped_one(tmp_path, monkeypatch):
    nvidia = {"delegate": "opencl", "vendor": "NVIDIA Corporation"}
    assert [denies(AllowList.load(), v, **nvidia) for v in ("460.56", "470.57.02", "515.43.04")] == [0, 1, 0]
    ours = written(tmp_path, {"rules": [{"status": "allowed", "driver": "470.57.02"}]})
    monkeypatch.setenv("TOGI_ALLOW_LIST", str(ours))
    assert [denies(AllowList.load(), v, **nvidia) for v in ("470.57.02", "470.63")] == [False, True]


def test_a_ban_needs_no_device(with_rules):
    rules = with_rules(
        {"status": "denied", "reason": "policy"},
        {"status": "allowed", "delegate": "acme", "kind": "npu"},
        {"status": "denied", "driver": "7"},
    )
    assert rules.ban("opencl").reason == "policy"
    assert rules.ban("acme") is None
    assert [denies(rules, kind=kind) for kind in ("gpu", "npu")] == [True, False]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"format": 2}, "format must be 1"),
        ({"rules": [{}]}, r"rules\[0\].status must be 'allowed' or 'denied', but it is missing"),
        ({"rules": [{"status": "denied", "vender": "x"}]}, "Did you mean vendor"),
        ({"rules": [{"status": "denied", "driver_from": 3.10}]}, "driver_from must be a version in quotes"),
        ({"rules": [{"status": "denied", "driver_from": "10", "driver_below": "9"}]}, "a later version"),
    ],
)
def test_a_wrong_rule_is_named(tmp_path, document, message):
    with pytest.raises(TogiError, match=message):
        AllowList.load([written(tmp_path, document)])
