import pickle

import pytest
from support.delegates import Picky, devices_of, install_plugins
from support.small_models import scaling

import togi
from togi.delegates import DelegateError
from togi.delegates.registry import delegate_class, delegate_names, resolve_delegates


@pytest.fixture(autouse=True)
def plugins(tmp_path, monkeypatch):
    entries = {"abacus": "support.delegates:Picky", "broken": "no_such_module:Delegate", "odd": "math:pi"}
    install_plugins(tmp_path, monkeypatch, openvino="math:pi", **entries)


def test_a_plugin_is_found_by_its_name_beside_broken_ones():
    assert {"opencl", "abacus", "broken"} <= {*delegate_names()}
    for delegates in "abacus", ["abacus:only=Mul"], (togi.create_delegate("abacus", only="Mul"),):
        assert devices_of(togi.compile(scaling(), delegates=delegates)) == {"y": "abacus"}


def test_own_names_and_aliases_cannot_be_replaced():
    assert delegate_class("openvino").__name__ == "OpenVinoDelegate"
    assert delegate_class("gpu") is delegate_class("opencl")


def test_settings_in_a_string_may_hold_commas_colons_and_equals_signs():
    [delegate] = resolve_delegates("abacus:only=A:B,C,but=D=E")
    assert (delegate.only, delegate.but) == (["A:B,C"], ["D=E"])


def test_a_delegate_is_pickled_as_the_call_that_made_it():
    delegate = togi.create_delegate("abacus", only="Mul")
    delegate.handle = lambda: None
    copy = pickle.loads(pickle.dumps(delegate))
    assert (copy.name, copy.only) == ("abacus", ["Mul"])


@pytest.mark.parametrize(
    ("delegates", "message"),
    [
        ("OpenCL", "no delegate 'OpenCL'. Did you mean 'opencl'"),
        ("", "The delegates are: opencl, onnxruntime"),
        ("broken", "cannot be loaded from 'no_such_module:Delegate': ModuleNotFoundError"),
        ("odd", "no subclass"),
        ("abacus:colour=red", "no setting 'colour'. It has: only, but"),
        ("abacus:only", "written abacus:key=value"),
        ([Picky], "takes names"),
        (7, "takes names"),
    ],
)
def test_mistakes_are_named(delegates, message):
    with pytest.raises(DelegateError, match=message):
        togi.compile(scaling(), delegates=delegates)


def test_a_constructor_that_raises_gives_a_togi_error():
    with pytest.raises(DelegateError, match="abacus cannot be created: AttributeError"):
        togi.create_delegate("abacus", only=3)
