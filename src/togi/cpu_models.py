"""Opens a model that runs on the CPU alone: as generated code throughout, or with steps on the host."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from togi.errors import NeedsHostError, ValuesNeededError
from togi.model import Model
from togi.runtime.cache import CacheChoice
from togi.specialization import Specializer
from togi.specialization.shapes import fixed_shapes
from togi.specialization.source import ModelLike, Source
from togi.specialization.turns import compiler_turn
from togi.specs import Rounding


def compile_source(
    source: ModelLike | Source,
    target: str = "native",
    threads: int | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    rounding: Rounding | None = None,
    cache: CacheChoice = True,
    lazily: bool = False,
) -> Model:
    """`togi.compile`, for togi's own callers, whose arguments are checked and whose source may be open.

    A model that is compiled `lazily`, at its first call, keeps its source.
    """
    on_host = partial(
        _open_hosted, target=target, threads=threads, shapes=shapes, rounding=rounding, cache=cache
    )
    with suppress(NeedsHostError):
        specializer = Specializer(source, target, shapes or {}, cache, rounding)
        if not (lazily or specializer.unranked) and (fixed := fixed_shapes(specializer.inputs)) is not None:
            with suppress(ValuesNeededError):
                return Model(specializer.artifact(fixed), threads)
        return Model(specializer, threads, partial(on_host, specializer.source))
    return on_host(source)


def _open_hosted(source: ModelLike | Source, **options: Any) -> Model:
    with compiler_turn():
        from togi.hosted import HostedModel  # It imports onnx, which other models must not pay for.

    return HostedModel.open(source, **options)
