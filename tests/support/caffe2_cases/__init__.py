"""Small Caffe2 nets with their inputs, and what Caffe2 itself made of them. `record.py` says how."""

from pathlib import Path

from support.caffe2_cases import detection, images, int8, sparse, tensors  # noqa: F401 (they fill the table)
from support.caffe2_cases.table import CASES

__all__ = ["CASES", "RECORDING"]

RECORDING = Path(__file__).with_name("recorded.npz")
