"""Compares one declaration of a model, which has free dimensions, with a declaration for each shape."""

from dataclasses import replace

import numpy as np
import pytest

from support.bounds import assert_reads_in_range
from support.kernels import Inference, compile_finely, run_fenced
from togi.errors import InputError, TogiError
from togi.graph.generalization import Request, generalize
from togi.tensor import Computed, Load, evaluate, placeholder
from togi.tensor.extent import evaluated
from togi.tensor.traversal import instantiate, rewrite, topological_order


def run_pinned(model, feeds, rounding):
    """The oracle: the model declared with numbers for these very shapes, and evaluated."""
    shapes = {name: x.shape for name, x in feeds.items()}
    return _evaluated_outputs(generalize(model, Request(shapes, {}, feeds), rounding), feeds, {})


def _evaluated_outputs(general, feeds, symbols):
    program = general.program
    inputs = {tensor: feeds[tensor.name].view(tensor.dtype) for tensor in program.inputs}
    failures = [check.failed for check in program.checks]
    results = evaluate([*program.outputs, *failures], inputs, symbols, program.counts)
    for check, failed in zip(program.checks, results[len(program.outputs) :], strict=True):
        if failed:
            raise InputError(check.message)
    return [
        np.array(y, order="C").view(dtype) for y, dtype in zip(results, general.output_types, strict=False)
    ]


def _generated_outputs(general, artifact, feeds):
    inputs = [feeds[tensor.name].view(tensor.dtype) for tensor in general.program.inputs]
    assert artifact.coverage.unmet_condition(inputs) is None
    inference = Inference(artifact, inputs)
    inference.run()
    if inference.failed_checks:
        raise InputError(inference.failed_checks[0])
    outputs = run_fenced(artifact, inputs)
    return [y.copy().view(dtype) for y, dtype in zip(outputs, general.output_types, strict=True)]


class FreeModel:
    """`free` names each dimension of some inputs, with None for a fixed one. `example` is the first call.

    It runs in the evaluator, or with a `target` as generated code on fenced memory.
    """

    def __init__(self, model, example, free, rounding="fast", target=None):
        self._model, self._free, self._example, self._rounding = model, free, example, rounding
        shapes = {name: x.shape for name, x in example.items()}
        self.general = generalize(model, Request(shapes, free, example), rounding)
        self._artifact = target and compile_finely(self.general.program, target)

    @property
    def pinned(self):
        return self._lengths(self._example).keys() - {
            symbol.name for symbol in self.general.program.dimensions
        }

    @property
    def assumptions(self):
        return set(self._margins.values())

    @property
    def _margins(self):
        dimensions = self.general.program.dimensions
        return dimensions[0].assumptions.margins if dimensions else {}

    def serves(self, feeds):
        given, first = self._lengths(feeds), self._lengths(self._example)
        symbols = self._symbols(feeds)
        return (
            all(given[name] == first[name] for name in self.pinned)
            and all(np.array_equal(feeds[name], x) for name, x in self.general.pinned_values.items())
            and all(length >= symbol.least for symbol, length in symbols.items())
            and all(evaluated(margin, symbols) >= 0 for margin in self._margins)
        )

    def run(self, feeds):
        if self._artifact:
            return _generated_outputs(self.general, self._artifact, feeds)
        return _evaluated_outputs(self.general, feeds, self._symbols(feeds))

    def assert_right_for(self, feeds):
        """It gives what the declaration for these very shapes gives, and fails where that does."""
        _assert_reads_in_range(self.general.program, self._symbols(feeds))
        expected = _or_error(lambda: run_pinned(self._model, feeds, self._rounding))
        outputs = _or_error(lambda: self.run(feeds))
        where = f"for {self._lengths(feeds)}, declared for {self._lengths(self._example)}"
        if isinstance(expected, TogiError):
            # A formula may carry on where a number is refused, as long as nothing is computed.
            assert isinstance(outputs, TogiError) or not any(y.size for y in outputs), f"{expected} {where}"
            return
        assert not isinstance(outputs, TogiError), f"{outputs} {where}"
        for y, wanted in zip(outputs, expected, strict=True):
            assert (y.shape, y.dtype) == (wanted.shape, wanted.dtype), where
            if y.dtype in (np.float32, np.float64):
                largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
                np.testing.assert_allclose(y, wanted, rtol=1e-5, atol=1e-6 * largest, err_msg=where)
            else:
                assert y.tobytes() == wanted.tobytes(), where

    def _lengths(self, feeds):
        return {
            name: length
            for input_name, names in self._free.items()
            for name, length in zip(names, feeds[input_name].shape, strict=True)
            if name
        }

    def _symbols(self, feeds):
        lengths = self._lengths(feeds)
        return {symbol: lengths[symbol.name] for symbol in self.general.program.dimensions}


def assert_right_for_all(model, calls, free, rounding="fast", target=None):
    """Declares the model for each call that no earlier declaration serves, and tries each on every call.

    Returns the declarations.
    """
    declared = []
    for feeds in calls:
        if any(earlier.serves(feeds) for earlier in declared):
            continue
        try:
            found = FreeModel(model, feeds, free, rounding, target)
        except TogiError:
            with pytest.raises(TogiError):
                run_pinned(model, feeds, rounding)
            continue
        assert found.serves(feeds)
        declared.append(found)
        for other in filter(found.serves, calls):
            found.assert_right_for(other)
    return declared


def _or_error(action):
    try:
        return action()
    except TogiError as error:
        return error


def _assert_reads_in_range(program, symbols):
    """The evaluator clamps indices, so a stray read could give the right answer there."""

    def sized(expr):
        if not isinstance(expr, Load):
            return expr
        shape = [evaluated(extent, symbols) for extent in expr.tensor.shape]
        return replace(expr, tensor=placeholder(expr.tensor.name, shape, expr.dtype))

    if program.counts:
        return
    for tensor in topological_order(program.results):
        if isinstance(tensor, Computed):
            assert all(evaluated(extent, symbols) >= 0 for extent in tensor.shape), tensor
            if evaluated(tensor.size, symbols):
                instance = instantiate(tensor, symbols)
                assert_reads_in_range([replace(instance, body=rewrite(instance.body, sized))])
