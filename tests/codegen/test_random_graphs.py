"""A slice of the random graphs that trials/miscompiles.py runs, and proof that their check can fail."""

from dataclasses import replace

import numpy as np
import pytest
from support.random_graphs.cases import check, draw_case
from support.random_graphs.isolation import Checker
from support.random_graphs.shrinking import shrink

from togi.codegen.lower import runs
from togi.ops.integer.coding import Result
from togi.plan import planner, winograd


@pytest.mark.parametrize(
    "seed", [*range(60), *(pytest.param(n, marks=pytest.mark.slow) for n in range(60, 220))]
)
def test_random_graph(seed):
    check(draw_case(seed))


def on_any_cpu(seed):
    """The check has passed before a fault is planted."""
    check(case := replace(draw_case(seed), target="x86-64"))
    return case


def test_a_winograd_weight_that_is_a_thousandth_off_is_caught(monkeypatch):
    case = on_any_cpu(126)
    forms = [
        replace(form, weights=np.multiply(form.weights, [1, 1, 1.001])) for form in winograd._FLOAT_FORMS
    ]
    monkeypatch.setattr(winograd, "_FLOAT_FORMS", forms)
    with pytest.raises(AssertionError, match="are wrong"):
        check(case)


def test_rounding_that_is_a_twentieth_of_a_step_off_is_caught(monkeypatch):
    """The evaluator has this fault too."""
    case, from_real = on_any_cpu(25), Result.from_real
    monkeypatch.setattr(Result, "from_real", lambda self, steps: from_real(self, steps + 0.05))
    with pytest.raises(AssertionError, match="are wrong"):
        check(case)


def test_a_ring_that_is_a_row_short_is_caught_and_shrunk(monkeypatch):
    case, as_ring = on_any_cpu(392), planner.as_ring
    monkeypatch.setattr(planner, "as_ring", lambda x, at, rows, core: as_ring(x, at, max(rows - 1, 1), core))
    with Checker() as checker:
        small = shrink(case, lambda smaller: checker.outcome(smaller).fault)
        assert "AssertionError" in checker.outcome(small).fault
    assert len(small.network.nodes) < len(case.network.nodes)
    assert not small.random_schedules


def test_a_tail_that_overruns_crashes_its_own_process_alone(monkeypatch):
    case = on_any_cpu(2)
    monkeypatch.setattr(runs, "tile_sizes", lambda extent, step, mixed: [(-(-extent // step), step)])
    with Checker() as checker:
        assert "crashed" in checker.outcome(case).fault
        monkeypatch.undo()
        assert checker.outcome(case).fault is None
