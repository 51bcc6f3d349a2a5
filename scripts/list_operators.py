"""Rewrites the tables at the end of docs/operators.md from togi's registries.

.venv/bin/python scripts/list_operators.py
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import onnx

from togi.frontends.caffe2.operators import CONVERTERS as CAFFE2
from togi.frontends.tflite.flatbuffer import BUILTIN_NAMES
from togi.frontends.tflite.operators import CONVERTERS as TFLITE
from togi.graph.custom import OTHER_OPERATORS
from togi.graph.definitions import defined_operators
from togi.hosted.operators.registry import host_operators
from togi.ops import supported_operators

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"
MARK = "<!-- scripts/list_operators.py writes the rest of this page. -->\n"
NOT_OPERATORS = {"CUSTOM", "PLACEHOLDER_FOR_GREATER_OP_CODES"}


def onnx_rows() -> dict[str, Iterable[str]]:
    native = {name for name in (*supported_operators(), *OTHER_OPERATORS) if not name.startswith("togi.")}
    on_host = host_operators() - native
    expanded = defined_operators() - native - on_host
    standard = {f"{schema.domain}.{schema.name}".lstrip(".") for schema in onnx.defs.get_all_schemas()}
    ways = {
        "Generated code": native,
        "Expanded from ONNX's function": expanded,
        "On the host": on_host,
        "Refused": standard - native - expanded - on_host,
    }
    rows = defaultdict(list)
    for way, names in ways.items():
        for domain, _, name in sorted(name.rpartition(".") for name in names):
            rows[f"{way}, `{domain}`" if domain else way].append(name)
    return dict(rows)


def tflite_rows() -> dict[str, Iterable[str]]:
    builtins = set(BUILTIN_NAMES.values()) - NOT_OPERATORS
    return {
        "Builtins": TFLITE.keys() & builtins,
        "Custom operators": [kind.removeprefix("CUSTOM ") for kind in TFLITE.keys() - builtins],
        "Refused": builtins - TFLITE.keys(),
    }


def caffe2_rows() -> dict[str, Iterable[str]]:
    quantized = {kind for kind in CAFFE2 if kind.startswith("Int8")}
    return {"Float and integer": CAFFE2.keys() - quantized, "Quantised": quantized}


def section(title: str, rows: Mapping[str, Iterable[str]]) -> str:
    listed = {kind: sorted(names) for kind, names in rows.items()}
    lines = [f"| {kind} | {len(names)} | {', '.join(names)} |\n" for kind, names in listed.items()]
    return f"\n## {title}\n\n| | Count | Operators |\n|---|---:|---|\n{''.join(lines)}"


def current_page() -> str:
    prose = PAGE.read_text("utf-8").partition(MARK)[0]
    formats = {"ONNX": onnx_rows(), "TFLite": tflite_rows(), "Caffe2": caffe2_rows()}
    return prose + MARK + "".join(section(f"{name} operators", rows) for name, rows in formats.items())


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
