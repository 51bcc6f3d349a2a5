"""The options with which commands run a model on delegates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from togi.cli.models import open_model
from togi.cli.options import parse_shapes
from togi.errors import InputError
from togi.model import Model
from togi.runtime.artifact_file import is_artifact_file
from togi.specialization.source import with_signature
from togi.specs import Rounding

if TYPE_CHECKING:
    from togi.delegates.partition import Placement

DelegateOption = Annotated[
    list[str] | None,
    typer.Option(
        "--delegate",
        "--delegates",
        metavar="NAME[:key=value,...]",
        help="An accelerator from `togi delegates`. Give several in order of preference, or auto.",
        show_default=False,
    ),
]
StrictOption = Annotated[
    bool, typer.Option("--strict", help="Stop if a delegate fails, and do not fall back to the CPU.")
]
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="Settings for the delegates: togi's TOML, or a vaip_config.json or context.json.",
        show_default=False,
    ),
]


@dataclass(frozen=True)
class Delegation:
    """Its fields are arguments of `togi.compile`. It is false if the CPU is to run everything."""

    delegates: Sequence[str] | None = None
    strict: bool = False
    config: Path | None = None

    def __bool__(self) -> bool:
        return bool(self.delegates or self.config)

    def check_local(self, on: str | None) -> None:
        if self and on is not None:
            raise InputError(
                "Delegates run only on this machine. Leave out --on, or --delegate and --config."
            )

    def open(
        self,
        path: Path,
        target: str,
        threads: int | None,
        shapes: list[str] | None,
        cache: bool,
        rounding: Rounding | None = None,
        signature: str | None = None,
    ) -> Model:
        """As `open_model`, which compiles nothing before the first call."""
        if not self:
            return open_model(path, target, threads, shapes, cache, rounding, signature)
        if is_artifact_file(path):
            raise InputError(
                "A .togi file holds code for the CPU alone. Give a delegate the model that it came from."
            )
        from togi.delegates.opening import open_delegated
        from togi.delegates.policy import Policy
        from togi.delegates.steps import CpuOptions

        cpu = CpuOptions(target, threads, parse_shapes(shapes) or {}, rounding, cache)
        source, policy = with_signature(path, signature), Policy(strict=self.strict)
        return open_delegated(
            source, self.delegates or None, policy, cpu, lazily=True, config_file=self.config
        )


def placements_of(model: Model) -> "list[Placement]":
    """Empty for a model without delegates."""
    return getattr(model, "placements", [])


def shares(placements: "Sequence[Placement]") -> str:
    """Such as `opencl: 98 node(s) in 2 subgraph(s); cpu: 3 node(s)`."""
    nodes = Counter(each.device for each in placements)
    subgraphs = Counter({each.subgraph: each.device for each in placements if each.subgraph}.values())
    return "; ".join(
        f"{device}: {count} node(s)" + f" in {subgraphs[device]} subgraph(s)" * (device in subgraphs)
        for device, count in nodes.items()
    )
