"""The model that is being tuned."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from togi import frontends, graph
from togi.compiler import suited_target
from togi.plan import Choices, Plan, make_plan
from togi.seeded import seeded_inputs
from togi.specialization import Specializer
from togi.specialization.shapes import Shapes
from togi.specs import Array
from togi.targets import Target
from togi.tensor import Program

Answers = Mapping[str, str]
"""A schedule or an algorithm for each of some keys, as records and `Choices` have them."""


@dataclass(frozen=True)
class Subject:
    program: Program
    named: Target
    """The target as the user named it."""
    inputs: tuple[Array, ...]
    """The model's own, and then the initial values of its variables."""
    embedded: bool
    """Whether it is planned as for an export."""

    @staticmethod
    def of(model: Specializer, target: Target, exported: Shapes | None = None) -> "Subject":
        """As `togi.compile` would declare it, or as an export for the shapes `exported`."""
        request = model.general_request()
        if exported is not None:
            request = graph.Request(dict(zip(request.shapes, exported, strict=True)), {}, {})
        with model.source.parsed() as parsed:
            program = graph.generalize(parsed, request, model.rounding).program
            state = [variable.initial for variable in frontends.variables(parsed)]
        inputs = seeded_inputs(replace(spec, shape=request.shapes[spec.name]) for spec in model.inputs)
        return Subject(program, target, (*inputs.values(), *state), exported is not None)

    @cached_property
    def target(self) -> Target:
        return suited_target(self.program, self.named)

    def plan(self, choices: Choices) -> Plan:
        return make_plan(self.program, self.target, self.embedded, choices=choices)
