"""Specs and artifacts as JSON, and back.

A `decode_` function checks the type of every field, and raises ValueError for whatever it cannot accept.
"""

from dataclasses import asdict
from typing import Any, TypeVar

import numpy as np

from togi.runtime.artifact import Artifact, KernelInfo
from togi.specs import Array, Quantization, TensorSpec

T = TypeVar("T")

DTYPES = frozenset(
    {"bool", "float16", "float32", "float64"}
    | {f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
)
"""The element types that an input or an output can have."""


def encode_spec(spec: TensorSpec) -> dict[str, Any]:
    quantization = spec.quantization and {
        "scale": float(spec.quantization.scale),
        "zero_point": int(spec.quantization.zero_point),
    }
    return {"name": spec.name, "shape": [*spec.shape], "dtype": spec.dtype.name, "quantization": quantization}


def decode_spec(fields: dict[str, Any]) -> TensorSpec:
    shape = tuple(_field(fields, "shape", list))
    if not all(extent is None or isinstance(extent, str) or _is_count(extent) for extent in shape):
        raise ValueError(f"{shape} is not a shape")
    dtype = _field(fields, "dtype", str)
    if dtype not in DTYPES:
        raise ValueError(f"{dtype!r} is not an element type")
    quantization = None
    if stored := fields.get("quantization"):
        quantization = Quantization(_field(stored, "scale", float), _field(stored, "zero_point", int))
    return TensorSpec(_field(fields, "name", str), shape, np.dtype(dtype), quantization)


def encode_artifact(artifact: Artifact) -> dict[str, Any]:
    """Everything but the code and the weights."""
    return {
        "inputs": [encode_spec(spec) for spec in artifact.inputs],
        "outputs": [encode_spec(spec) for spec in artifact.outputs],
        "target": artifact.target,
        "architecture": artifact.architecture,
        "features": list(artifact.features),
        "symbols": dict(artifact.symbols),
        "arena_bytes": artifact.arena_bytes,
        "scratch_bytes": artifact.scratch_bytes,
        "kernels": [asdict(kernel) for kernel in artifact.kernels],
        "checks": list(artifact.checks),
    }


def decode_artifact(fields: dict[str, Any], code: bytes, weights: Array) -> Artifact:
    symbols = _field(fields, "symbols", dict)
    if not all(_is_count(offset) and offset < len(code) for offset in symbols.values()):
        raise ValueError("a symbol lies outside the code")
    return Artifact(
        inputs=_decode_fixed_specs(fields, "inputs"),
        outputs=_decode_fixed_specs(fields, "outputs"),
        target=_field(fields, "target", str),
        architecture=_field(fields, "architecture", str),
        features=_items(fields, "features", str),
        code=code,
        symbols=symbols,
        weights=weights,
        arena_bytes=_count(fields, "arena_bytes"),
        scratch_bytes=_count(fields, "scratch_bytes"),
        kernels=tuple(_decode_kernel(kernel) for kernel in _items(fields, "kernels", dict)),
        checks=_items(fields, "checks", str),
    )


def _decode_fixed_specs(fields: dict[str, Any], name: str) -> tuple[TensorSpec, ...]:
    specs = tuple(decode_spec(spec) for spec in _items(fields, name, dict))
    if not all(_is_count(extent) for spec in specs for extent in spec.shape):
        raise ValueError(f"{name!r} has a free dimension")
    return specs


def _decode_kernel(fields: dict[str, Any]) -> KernelInfo:
    return KernelInfo(
        name=_field(fields, "name", str),
        nodes=_items(fields, "nodes", str),
        schedule=_field(fields, "schedule", str),
        operations=_count(fields, "operations"),
        bytes_moved=_count(fields, "bytes_moved"),
        parallel=_field(fields, "parallel", bool),
    )


def _field(fields: object, name: str, kind: type[T]) -> T:
    value = fields.get(name) if isinstance(fields, dict) else None
    if type(value) is not kind:
        raise ValueError(f"{name!r} is missing or of the wrong type")
    return value


def _items(fields: object, name: str, kind: type[T]) -> tuple[T, ...]:
    items = tuple(_field(fields, name, list))
    if any(type(item) is not kind for item in items):
        raise ValueError(f"{name!r} has an item of the wrong type")
    return items


def _count(fields: object, name: str) -> int:
    value = _field(fields, name, int)
    if not _is_count(value):
        raise ValueError(f"{name!r} is out of range")
    return value


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 1 << 63
