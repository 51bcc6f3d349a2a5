"""How a model is shared out among delegates, and how closely they are watched."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from togi.delegates.interface import CompileOptions


@dataclass(frozen=True, kw_only=True)
class TrialTerms:
    """For `delegates="auto"`."""

    seconds: float | None = None
    """For one device to compile the model and be timed. By default it grows with the model."""
    allow_lists: tuple[Path, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Policy:
    most_subgraphs: int | None = None
    """Of all delegates together. The most valuable are kept."""
    least_nodes: int = 1
    """In a subgraph. Those that only compute constants do not count."""
    options: CompileOptions = field(default_factory=CompileOptions)
    """Its threads and rounding give way to the model's."""
    strict: bool = False
    """Whether a delegate's failure is an error. Otherwise the CPU takes over, with a warning."""
    check_subgraphs: bool = False
    """Whether each subgraph's results are compared with the CPU's."""
    tolerance: float = 1e-3
    """The relative L2 distance from the CPU's float results that passes that check, or a trial."""
    dump_operators: bool = False
    time_subgraphs: bool = False
    report_folder: Path | None = None
    configuration: Mapping[str, object] | None = None
    """As context.json is to record it."""
    trial: TrialTerms = field(default_factory=TrialTerms)
