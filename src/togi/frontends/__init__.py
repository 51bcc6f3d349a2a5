"""Turns a model file of any supported format into one graph of ONNX operators."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx_ir as ir
from onnx import ModelProto

from togi.errors import InputError
from togi.frontends.onnx.inference import inferred_types
from togi.frontends.onnx.maps import map_type, set_type
from togi.frontends.onnx.reader import external_files, read_onnx, read_onnx_proto
from togi.frontends.randomness import may_draw, random_state_of, with_random_state
from togi.frontends.signature import input_specs, output_specs, recorded_shapes, unranked_inputs
from togi.frontends.source import Format, Source
from togi.frontends.state import (
    freeze_state,
    give_state_defaults,
    own_inputs,
    own_outputs,
    variable_of,
    variables,
)
from togi.net_files import find_net_files
from togi.specs import Entry

__all__ = [
    "Source",
    "external_files",
    "freeze_state",
    "give_state_defaults",
    "inferred_types",
    "input_specs",
    "map_type",
    "may_draw",
    "output_specs",
    "own_inputs",
    "own_outputs",
    "random_state_of",
    "read_model",
    "recorded_shapes",
    "refuse_entry",
    "set_type",
    "unranked_inputs",
    "variable_of",
    "variables",
    "with_random_state",
]


def read_model(
    source: str | os.PathLike[str] | bytes | ModelProto,
    *,
    any_opset: bool = False,
    entry: Entry | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> ir.Model:
    """Reads an ONNX or TFLite model, whose format is recognised by content, or a Caffe2 model's files.

    In the result, nodes are in topological order and have unique names, every value has a definition,
    no function is left to call, and no initializer is also an input. Weights may be read-only.
    What it reads from a sequence of a static length is spelled in tensor operators.
    `any_opset` is for callers that only rearrange nodes and write them out again: it leaves an opset before 7
    and sequences as they are, and refuses maps. `entry` is for TFLite files alone, and `shapes` for
    Caffe2 nets, which declare no inputs.

    Raises:
        ModelError: The source is missing, damaged or not a model.
        UnsupportedError: The model is valid, but uses something that cannot be imported.
    """
    if isinstance(source, ModelProto):
        refuse_entry(entry)
        return read_onnx_proto(source, any_opset)
    if isinstance(source, str | os.PathLike) and (files := find_net_files(Path(source))):
        from togi.frontends.caffe2.reader import read_caffe2  # Other formats need not pay for its import.

        refuse_entry(entry)
        init, value_info = (Source.open(path) if path else None for path in files[1:])
        return read_caffe2(Source.open(files.predict), init, value_info, shapes, is_standard=any_opset)
    opened = Source.open(source)
    if opened.recognise() is Format.TFLITE:
        # Imported here so that reading ONNX does not pay for the schema's two hundred modules.
        from togi.frontends.tflite.reader import read_tflite

        return read_tflite(opened, entry or Entry(), is_standard=any_opset)
    refuse_entry(entry)
    return read_onnx(opened, any_opset)


def refuse_entry(entry: Entry | None) -> None:
    """For a model that is not a TFLite file."""
    if entry and entry != Entry():
        raise InputError(
            "Only TFLite files have signatures, and this model is not one. Leave `signature` out."
        )
