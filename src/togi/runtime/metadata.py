"""Specs and artifacts as JSON, and back.

A `decode_` function checks the type of every field, and raises ValueError for whatever it cannot accept.
"""

import base64
import math
import sys
import zlib
from dataclasses import asdict
from typing import Any, TypeVar

import numpy as np

from togi.binaries import Binary
from togi.runtime.abi import RUN, SERVE, WORD_BYTES
from togi.runtime.artifact import Artifact, KernelInfo
from togi.runtime.coverage import Coverage
from togi.runtime.sizes import ARITHMETIC, NUMBER, Sizes
from togi.runtime.weights import blocks_in, table_bytes
from togi.specs import Array, Quantization, TensorSpec, Variable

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


def encode_coverage(coverage: Coverage) -> dict[str, Any]:
    return {
        "inputs": [encode_spec(spec) for spec in coverage.inputs],
        "sizes": coverage.sizes and asdict(coverage.sizes),
        "pinned": dict(coverage.pinned),
    }


def decode_coverage(fields: dict[str, Any]) -> Coverage:
    inputs = tuple(map(decode_spec, _items(fields, "inputs", dict)))
    sizes = _decode_sizes(_field(fields, "sizes", dict)) if fields.get("sizes") else None
    free = {extent for spec in inputs for extent in spec.shape if not isinstance(extent, int)}
    if free != set(sizes.dimensions if sizes else ()):
        raise ValueError("'inputs' and 'sizes' disagree about the free dimensions")
    pinned = _field(fields, "pinned", dict) if "pinned" in fields else {}
    if not all(isinstance(digits, str) for digits in pinned.values()):
        raise ValueError("'pinned' has an item of the wrong type")
    return Coverage(inputs, sizes, pinned)


def encode_artifact(artifact: Artifact) -> dict[str, Any]:
    """Everything but the code and the weights."""
    linked = {
        "imports": dict(artifact.imports),
        "binaries": [[binary.name, len(binary.content)] for binary in artifact.binaries],
    }
    return (
        encode_coverage(artifact.coverage)
        | (linked if artifact.imports else {})
        | {
            "outputs": [encode_spec(spec) for spec in artifact.outputs],
            "target": artifact.target,
            "architecture": artifact.architecture,
            "features": list(artifact.features),
            "symbols": dict(artifact.symbols),
            "arena_bytes": artifact.arena_bytes,
            "scratch_bytes": artifact.scratch_bytes,
            "kernels": [asdict(kernel) for kernel in artifact.kernels],
            "checks": list(artifact.checks),
            "blocks": [block.size for block in artifact.blocks],
            "variables": [_encode_variable(variable) for variable in artifact.variables],
        }
    )


def decode_artifact(fields: dict[str, Any], code: bytes, weights: Array) -> Artifact:
    code, binaries = _split_code(fields, code)
    imports = _field(fields, "imports", dict) if "imports" in fields else {}
    if not all(_is_count(offset) and offset + WORD_BYTES <= len(code) for offset in imports.values()):
        raise ValueError("an import lies outside the code")
    symbols = _field(fields, "symbols", dict)
    if not all(_is_count(offset) and offset < len(code) for offset in symbols.values()):
        raise ValueError("a symbol lies outside the code")
    if missing := [name for name in (RUN, SERVE) if name not in symbols]:
        raise ValueError(f"the code has no entry point {missing[0]}")
    blocks = _items(fields, "blocks", int) if "blocks" in fields else ()
    if blocks and (min(blocks) < 0 or table_bytes(len(blocks)) + sum(blocks) != weights.size):
        raise ValueError("'blocks' do not fill the weights")
    coverage, outputs = decode_coverage(fields), tuple(map(decode_spec, _items(fields, "outputs", dict)))
    if coverage.sizes is None and not all(_is_count(extent) for spec in outputs for extent in spec.shape):
        raise ValueError("'outputs' has a free dimension")
    variables = tuple(
        map(_decode_variable, _items(fields, "variables", dict) if "variables" in fields else ())
    )
    ranks = [len(spec.shape) for spec in outputs] + [variable.initial.ndim for variable in variables]
    if coverage.sizes and [*map(len, coverage.sizes.outputs)] != ranks:
        raise ValueError("'outputs' and 'sizes' disagree about ranks")
    return Artifact(
        inputs=coverage.inputs,
        outputs=outputs,
        target=_field(fields, "target", str),
        architecture=_field(fields, "architecture", str),
        features=_items(fields, "features", str),
        code=code,
        symbols=symbols,
        weights=weights,
        arena_bytes=_count(fields, "arena_bytes"),
        scratch_bytes=_count(fields, "scratch_bytes"),
        kernels=tuple(_decode_kernel(*each) for each in enumerate(_items(fields, "kernels", dict))),
        checks=_items(fields, "checks", str),
        blocks=blocks_in(weights, blocks),
        sizes=coverage.sizes,
        pinned=coverage.pinned,
        variables=variables,
        imports=imports,
        binaries=binaries,
    )


def _split_code(fields: dict[str, Any], section: bytes) -> tuple[bytes, tuple[Binary, ...]]:
    """The image, and the user's files that follow it."""
    binaries: list[Binary] = []
    for name, size in reversed(_rows(fields, "binaries", str, int) if "binaries" in fields else ()):
        if not 0 < size <= len(section):
            raise ValueError("'binaries' do not fit the code")
        binaries.insert(0, Binary(name, section[-size:]))
        section = section[:-size]
    return section, tuple(binaries)


def _encode_variable(variable: Variable) -> dict[str, Any]:
    """Compressed, since most start as zeros."""
    initial = variable.initial
    packed = base64.b64encode(zlib.compress(initial.tobytes())).decode()
    return encode_spec(TensorSpec(variable.name, initial.shape, initial.dtype)) | {"initial": packed}


def _decode_variable(fields: dict[str, Any]) -> Variable:
    spec = decode_spec(fields)
    shape = _items(fields, "shape", int)
    try:
        # One byte more than fits is enough to tell that there are too many.
        most = min(math.prod(shape) * spec.dtype.itemsize + 1, sys.maxsize)
        content = zlib.decompressobj().decompress(base64.b64decode(_field(fields, "initial", str)), most)
    except zlib.error:
        raise ValueError("'initial' cannot be unpacked") from None
    return Variable(spec.name, np.frombuffer(content, spec.dtype).reshape(shape).copy())


def _decode_sizes(fields: dict[str, Any]) -> Sizes:
    dimensions, steps = _items(fields, "dimensions", str), _rows(fields, "steps", str, int, int)
    for entry, (op, left, right) in enumerate(steps, len(dimensions)):
        if op != NUMBER and not (op in ARITHMETIC and 0 <= left < entry and 0 <= right < entry):
            raise ValueError(f"entry {entry} of 'sizes' cannot be computed")
    sizes = Sizes(
        dimensions,
        steps,
        _rows(fields, "assumptions", int, str),
        _count(fields, "arena"),
        _count(fields, "scratch"),
        tuple(map(tuple, _items(fields, "outputs", list))),
        _rows(fields, "counted", int, int),
    )
    entries = [sizes.arena, sizes.scratch, *(entry for entry, _ in sizes.assumptions)]
    entries += [entry for shape in sizes.outputs for entry in shape]
    if not all(_is_count(entry) and entry < len(dimensions) + len(steps) for entry in entries):
        raise ValueError("'sizes' names an entry that it lacks")
    if not all(
        0 <= n < len(sizes.outputs) and 0 <= axis < len(sizes.outputs[n]) for n, axis in sizes.counted
    ):
        raise ValueError("'counted' names an axis that no output has")
    return sizes


def _rows(fields: object, name: str, *kinds: type) -> tuple[Any, ...]:
    rows = tuple(map(tuple, _items(fields, name, list)))
    if any(tuple(map(type, row)) != kinds for row in rows):
        raise ValueError(f"{name!r} has an item of the wrong type")
    return rows


def _decode_kernel(number: int, fields: dict[str, Any]) -> KernelInfo:
    sharing: dict[str, Any] = {}
    if "dependencies" in fields:
        sharing = {
            "dependencies": _items(fields, "dependencies", int),
            "most_chunks": _count(fields, "most_chunks"),
            "roams": _field(fields, "roams", bool),
            "functions": _items(fields, "functions", str),
        }
        if not all(0 <= earlier < number for earlier in sharing["dependencies"]):
            raise ValueError("a kernel depends on one that does not come before it")
    return KernelInfo(
        name=_field(fields, "name", str),
        nodes=_items(fields, "nodes", str),
        schedule=_field(fields, "schedule", str),
        operations=_count(fields, "operations"),
        bytes_moved=_count(fields, "bytes_moved"),
        parallel=_field(fields, "parallel", bool),
        **sharing,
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
