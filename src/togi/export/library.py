"""A model as object files with a C interface. Every format of export is made from one."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from togi.export import weights
from togi.export.declaration import Declaration, bytes_of
from togi.export.imports import Imports, gather_imports
from togi.export.interface import arena_alignment, interface_text, weights_symbol
from togi.export.lineup import Lineup
from togi.export.objects import ObjectFile, code_object, data_object
from togi.export.stack import stack_bytes
from togi.export.state import state_bytes
from togi.export.variant import Variant, compile_variant
from togi.model import MOST_THREADS
from togi.plan import Choices
from togi.records import RecordFile
from togi.runtime import abi
from togi.runtime.metadata import encode_spec
from togi.runtime.shared_library import INTERFACE_KEY, INTERFACE_VERSION


@dataclass(frozen=True)
class Footprint:
    """In bytes."""

    arena_bytes: int
    """With the inputs and the outputs."""
    stack_bytes: int
    weights_bytes: int
    code_bytes: int

    @property
    def flash_bytes(self) -> int:
        return self.weights_bytes + self.code_bytes


@dataclass(frozen=True)
class Library:
    prefix: str
    model: Declaration
    lineup: Lineup
    threads: int | None
    """As asked for at export."""
    variants: tuple[Variant, ...]
    interface: ObjectFile
    weights: ObjectFile
    imports: Imports

    @property
    def most_threads(self) -> int:
        return MOST_THREADS if any(variant.parallel for variant in self.variants) else 1

    @property
    def alignment(self) -> int:
        return arena_alignment(self.variants)

    @property
    def state_bytes(self) -> int:
        return state_bytes(self.model.variables, self.alignment)

    def arena_bytes(self, threads: int) -> int:
        """It grows by the same amount for each thread, so that a macro can state it."""
        one = self.state_bytes + max(variant.embedding.arena_bytes(1) for variant in self.variants)
        return max(one, 1) + (threads - 1) * max(variant.embedding.scratch_bytes for variant in self.variants)

    def team_bytes(self, threads: int) -> int:
        kernels = max(len(variant.kernels) for variant in self.variants)
        return abi.team_words(kernels, threads) * self.lineup.baseline.word_bytes

    @cached_property
    def footprint(self) -> Footprint:
        code = [self.interface, *(variant.code for variant in self.variants)]
        return Footprint(
            self.arena_bytes(min(self.threads or 1, self.most_threads)),
            stack_bytes(code, [variant.target for variant in self.variants], self.imports.stack_bytes),
            self.weights.flash_bytes,
            sum(file.flash_bytes for file in (*code, *self.imports.objects)),
        )

    @cached_property
    def metadata(self) -> str:
        """JSON. The loader of shared libraries finds it by its first key."""
        model, counted = self.model, self.model.program.counted

        def tensors(role: str) -> list[dict[str, Any]]:
            return [encode_spec(spec) | {"bytes": bytes_of(spec)} for spec in getattr(model, role)]

        outputs = [
            output | {"counted_axes": [axis for owner, axis in counted if owner == number]}
            for number, output in enumerate(tensors("outputs"))
        ]
        document = {
            INTERFACE_KEY: INTERFACE_VERSION,
            "name": self.prefix,
            "source": model.source,
            "architecture": self.lineup.baseline.architecture,
            "system": self.lineup.baseline.system,
            "triple": self.lineup.baseline.triple,
            "targets": [{"name": t.name, "features": sorted(t.features)} for t in self.lineup.targets],
            "rounding": model.rounding,
            **vars(self.footprint),
            "state_bytes": self.state_bytes,
            "arena_alignment": self.alignment,
            "threads": self.threads,
            "most_threads": self.most_threads,
            "arena_bytes_by_threads": self._linear(self.arena_bytes),
            "team_bytes_by_threads": self._linear(self.team_bytes),
            "inputs": tensors("inputs"),
            "outputs": outputs,
        }
        return json.dumps(document, indent=2) + "\n"

    @cached_property
    def objects(self) -> tuple[ObjectFile, ...]:
        """The metadata has a file of its own, so that it costs no flash unless a program uses it."""
        text, symbol = self.metadata.encode() + b"\0", f"{self.prefix}_metadata"
        metadata = data_object(
            "metadata.o", symbol, memoryview(text), 1, self.lineup.baseline, visibility="default"
        )
        code = (variant.code for variant in self.variants)
        return (self.interface, *code, *self.imports.objects, self.weights, metadata)

    @staticmethod
    def _linear(size: Callable[[int], int]) -> dict[str, int]:
        return {"first": size(1), "each_further": size(2) - size(1)}


def build_library(
    prefix: str, model: Declaration, lineup: Lineup, threads: int | None, ram_limit: int | None
) -> Library:
    records = RecordFile.from_environment()
    if ram_limit is not None:
        ram_limit -= state_bytes(model.variables, max(target.core.alignment for target in lineup.targets))
    variants = tuple(
        compile_variant(
            model.program, target, prefix, number, ram_limit, Choices(records.answers(target.core_key))
        )
        for number, target in enumerate(lineup.targets)
    )
    # One copy serves all the variants, so it may use only what they all have.
    common = frozenset.intersection(*(target.features for target in lineup.targets))
    imports = gather_imports(variants[0].imports, replace(lineup.targets[-1], features=common))
    packed = weights.gather_weights(variants)
    text = interface_text(prefix, model, lineup, variants, packed.tables)
    return Library(
        prefix,
        model,
        lineup,
        threads,
        variants,
        code_object("interface.o", text, lineup.baseline),
        data_object(
            "weights.o", weights_symbol(prefix), packed.data.data, weights.ALIGNMENT, lineup.baseline
        ),
        imports,
    )
