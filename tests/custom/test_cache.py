import sys
import threading

import numpy as np
import onnx
import pytest
from support.custom_operators import one_node
from support.exports import execute
from support.graphs import noise

import togi
from togi import compiler, custom
from togi.custom.fingerprint import fingerprint

X = noise(2, 3)
HELPERS = """
OFFSET = 101
def shifted(x): return x + OFFSET
def late(x): return x + 102
"""
# Each number above 100 is something that the operator depends on, by another route.
OPERATOR = """
import dataclasses, enum, functools, logging, math, pathlib, re
import numpy as np
import helpers
from togi import custom

SCALE, TABLE, SETTINGS, UNUSED = 103, np.float32([104]), {"gain": [105], "modes": {"a", "b", "c"}}, 1
PATTERN, LOG = re.compile("106"), logging.getLogger("ours")

class Mode(enum.Enum):
    FAST = 107

class Base:
    __slots__ = ("slot",)
    def inherited(self): return 108

@dataclasses.dataclass
class Config(Base):
    field: int
    @property
    def derived(self): return 109
    @staticmethod
    def fixed(): return 110

@functools.cache
def remembered(): return 111

def recursive(n): return 112 if n == 0 else recursive(n - 1)

def logged(function):
    @functools.wraps(function)
    def wrapper(*given, **named): return function(*given[:113], **named)
    return wrapper

class Scaled:
    def __init__(self, function, factor):
        functools.update_wrapper(self, function).factor = factor
    def __call__(self, n): return self.factor * self.__wrapped__(n)

SCALED, NAMED = Scaled(abs, 119), functools.update_wrapper(functools.partial(max, 120), max)
CONFIG, BOUND = Config(114), functools.partial(max, 115)

def make(enclosed):
    @custom.operator("Work")
    @logged
    def work(x, *, default=116):
        from helpers import late
        LOG.debug("%s", PATTERN.pattern in {"one", "two", "three"})
        parts = [SCALE, TABLE[0], SETTINGS["gain"][0], Mode.FAST.value, CONFIG.field, remembered(), BOUND(0)]
        total = sum(parts) + SCALED(1) + NAMED(0) + recursive(2)
        total += enclosed + default + math.pi + np.sqrt(np.float32(4))
        return custom.compute(x.shape, lambda *i: late(helpers.shifted(x[i])) + float(total) + 117)

make(118)
"""


def fingerprint_of(folder, operator=OPERATOR, helpers=HELPERS):
    (folder / "helpers.py").write_text(helpers)
    sys.path.append(str(folder))
    try:
        exec(operator, {"__name__": "ours"})
        return fingerprint("my", "Work")
    finally:
        del sys.modules["helpers"]


def test_every_route_to_a_value_is_followed_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    original = fingerprint_of(tmp_path)
    for number in map(str, range(101, 121)):
        edited = (text.replace(number, "999") for text in (OPERATOR, HELPERS))
        assert fingerprint_of(tmp_path, *edited) != original, number
    harmless = "# A comment.\n" + OPERATOR.replace('"c"}}, 1', '"c"}}, 2') + "def other(): return 3"
    assert fingerprint_of(tmp_path, harmless) == original


def test_a_hit_in_another_process_imports_no_compiler_and_an_edit_misses(tmp_path, environment):
    onnx.save(one_node("Work", "1"), tmp_path / "net.onnx")
    (tmp_path / "ours.py").write_text(OPERATOR)
    script = """import sys, togi
print(int(togi.compile('net.onnx')([0])[0]), *{'onnx', 'llvmlite'} & {*sys.modules})"""

    def run(helpers, seed):
        (tmp_path / "helpers.py").write_text(helpers)
        variables = environment | {"TOGI_OPERATORS": "ours.py", "PYTHONHASHSEED": seed}
        value, *imported = execute(sys.executable, "-c", script, cwd=tmp_path, env=variables).stdout.split()
        return int(value), len(imported)

    first, imported = run(HELPERS, "1")
    assert imported == 2
    assert run(HELPERS, "2") == (first, 0)
    assert run(HELPERS.replace("101", "111"), "1") == (first + 10, 2)


def register(name, factor):
    custom.operator(name)(lambda x: custom.compute(x.shape, lambda *i: x[i] * factor))


def test_only_a_change_to_its_own_operators_compiles_a_model_again(monkeypatch):
    compiles, compile_model = [], compiler.compile_model
    monkeypatch.setattr(
        compiler, "compile_model", lambda *a, **k: compiles.append(1) or compile_model(*a, **k)
    )
    for name, factor, wanted, count in (
        ("Work", 2, 2, 1),
        ("Other", 5, 2, 1),
        ("Work", 3, 3, 2),
        ("Work", 2, 2, 2),
    ):
        register(name, factor)
        np.testing.assert_array_equal(togi.compile(one_node("Work"))(X), X * wanted)
        assert len(compiles) == count


def test_a_change_before_the_first_call_is_not_stored_under_the_old_operator():
    register("Work", 2)
    waiting = togi.compile(one_node("Work", "n, 3"))
    register("Work", 3)
    np.testing.assert_array_equal(waiting(X), X * 3)
    register("Work", 2)
    np.testing.assert_array_equal(togi.compile(one_node("Work", "n, 3"))(X), X * 2)


def test_a_cached_model_is_refused_once_its_operator_is_gone():
    register("Work", 2)
    togi.compile(one_node("Work"))
    custom.registry._REGISTERED.clear()
    with pytest.raises(togi.UnsupportedError, match=r"my\.Work"):
        togi.compile(one_node("Work"))


def test_what_cannot_be_followed_never_hits():
    lock = threading.Lock()
    custom.operator("Work")(lambda x: lock and x)
    assert fingerprint("my", "Work") != fingerprint("my", "Work")
    np.testing.assert_array_equal(togi.compile(one_node("Work", "n, 3"))(X), X)
