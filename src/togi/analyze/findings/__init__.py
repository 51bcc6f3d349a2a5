"""Says where time is lost, and what to try. A kernel's loss is put down to one cause: the first that fits."""

from togi.analyze.findings.evidence import Evidence
from togi.analyze.findings.in_flows import find_in_flow
from togi.analyze.findings.in_models import find_in_model

__all__ = ["Evidence", "find_in_flow", "find_in_model"]
