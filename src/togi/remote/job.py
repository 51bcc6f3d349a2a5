"""A model and how to compile it for another machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from togi.export import Export, Format, export_model
from togi.specialization.source import ModelLike
from togi.specs import Array, Rounding
from togi.targets import Target

EXPORT_NAME = "model"


@dataclass(frozen=True)
class Job:
    source: ModelLike
    target: Target
    rounding: Rounding | None = None
    threads: int | None = None
    signature: str | None = None

    def export(self, format: Format, output: Path, inputs: Mapping[str, Array]) -> Export:
        """For the shapes of `inputs`."""
        return export_model(
            self.source,
            output=output,
            target=self.target.name,
            format=format,
            shapes={name: array.shape for name, array in inputs.items()},
            rounding=self.rounding,
            threads=self.threads,
            name=EXPORT_NAME,
            signature=self.signature,
        )
