"""A flow graph, as the user builds and runs it."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from time import perf_counter
from typing import Any

from togi.errors import InputError
from togi.flow.nodes import INPUT, Body, Node, Role, Source, Step
from togi.flow.results import Result, Span, Trace, TracedNode
from togi.flow.stream import stream
from togi.flow.wiring import wire
from togi.host import usable_cores
from togi.model import Model, check_threads

Sources = str | Sequence[str] | Mapping[str, str]

# A thread finds its next frame waiting while the caller deals with the result of its last.
_FRAMES_A_THREAD = 2


class Flow:
    """Models and functions, wired by name. A run is independent of others, but for what the nodes keep."""

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}

    def add(self, name: str, body: Body, sources: Sources, *, concurrency: int | None = None) -> None:
        """Adds a node that calls `body` once all its sources have a value.

        Args:
            name: By which other nodes read its value.
            body: A model, a model's `run`, or any function.
            sources: "input" for the frame, a node's name, or "NODE.PART" for one of a model's outputs, a
                dict's entry or a tuple's position. Several go in a list, or in a dict by parameter.
            concurrency: The most calls at a time. With 1, as for any model with state, they come in order.
        """
        self._declare(name, Role.CALL, body, sources, concurrency)

    def split(self, name: str, body: Body, sources: Sources, *, concurrency: int | None = None) -> None:
        """Like `add`, for a function that returns or yields items. Its readers are called for each."""
        if isinstance(body, Model):
            raise InputError(f"The split '{name}' needs a function. Add the model, and split its output.")
        self._declare(name, Role.SPLIT, body, sources, concurrency)

    def gather(self, name: str, source: str) -> None:
        """Adds a node whose value is the list of those that `source` has for the items of a split."""
        if not isinstance(source, str):
            raise InputError(f"'{name}' must gather one node, given by its name, not {source!r}.")
        self._declare(name, Role.GATHER, _as_list, source, None)

    def check(self) -> None:
        """Raises an `InputError` for an unknown name, a mismatched edge or a cycle, as `run` would."""
        wire(self._nodes)

    def run(
        self, frames: Iterable[Any], *, threads: int | None = None, in_flight: int | None = None
    ) -> Generator[Result, None, None]:
        """Checks the flow, and returns an iterator over the result of each frame, in order.

        Args:
            frames: Read as there is room, so they may be endless.
            threads: The most calls at a time. By default, one for each core this process may use.
            in_flight: The most frames that have been read and not yet yielded. By default, two a thread.
        """
        return stream(wire(self._nodes), _iterator(frames), *_limits(threads, in_flight))

    def trace(
        self, frames: Iterable[Any], *, threads: int | None = None, in_flight: int | None = None
    ) -> Trace:
        """Runs the frames to their end, and returns when and where each call ran. The values are dropped."""
        steps, limits = wire(self._nodes), _limits(threads, in_flight)
        spans: list[Span] = []
        failures, count, start = [], 0, perf_counter()
        for result in stream(steps, _iterator(frames), *limits, spans):
            count += 1
            if result.error is not None:
                failures.append(result)
        seconds = perf_counter() - start
        spans.sort(key=lambda span: span.start)
        nodes = tuple(map(self._traced, steps[1:]))
        return Trace(nodes, tuple(spans), *limits, count, seconds, tuple(failures))

    def __repr__(self) -> str:
        return f"<togi.flow.Flow {', '.join(self._nodes) or 'without nodes'}>"

    def _traced(self, step: Step) -> TracedNode:
        node = self._nodes[step.name]
        sources = dict.fromkeys(source.node for source in node.sources if source.node != INPUT)
        body = None if node.role is Role.GATHER else node.model or node.body
        return TracedNode(node.name, tuple(sources), step.concurrency, body)

    def _declare(self, name: str, role: Role, body: Body, sources: Sources, concurrency: int | None) -> None:
        if not isinstance(name, str) or not name or "." in name:
            raise InputError(f"A node's name must be text without a dot, not {name!r}.")
        if name == INPUT or name in self._nodes:
            owner = "the frame" if name == INPUT else "another node"
            raise InputError(f"'{name}' is the name of {owner}. Choose another.")
        if not callable(body):
            raise InputError(
                f"'{name}' needs a function, or a model from `togi.compile`, not {type(body).__name__}."
            )
        keywords = tuple(sources) if isinstance(sources, Mapping) else None
        texts = list(sources.values()) if isinstance(sources, Mapping) else sources
        texts = [texts] if isinstance(texts, str) else texts
        if not (isinstance(texts, Sequence) and texts and all(isinstance(text, str) for text in texts)):
            raise InputError(
                f"'{name}' must read '{INPUT}' or other nodes, given as a name, a list of names or a dict "
                f"of names, not {sources!r}."
            )
        limit = _count(f"The concurrency of '{name}'", concurrency)
        self._nodes[name] = Node(name, role, body, tuple(map(Source.parse, texts)), keywords, limit)


def _as_list(*items: Any) -> list[Any]:
    return list(items)


def _iterator(frames: Iterable[Any]) -> Iterator[Any]:
    if isinstance(frames, str | bytes | Mapping) or not isinstance(frames, Iterable):
        raise InputError(
            f"A flow takes an iterable of frames, not {type(frames).__name__}. Put a single frame in a list."
        )
    return iter(frames)


def _limits(threads: int | None, in_flight: int | None) -> tuple[int, int]:
    threads = check_threads(threads) or usable_cores()
    return threads, _count("`in_flight`", in_flight) or _FRAMES_A_THREAD * threads


def _count(subject: str, count: object) -> int | None:
    if count is None:
        return None
    if isinstance(count, Integral) and not isinstance(count, bool) and int(count) >= 1:
        return int(count)
    raise InputError(f"{subject} must be a whole number of at least 1, not {count!r}.")
