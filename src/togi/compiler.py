"""The pipeline from a model to an artifact, and a view of each of its stages."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial

import onnx_ir as ir

from togi import codegen, frontends, graph
from togi.codegen.llvm.backend import compile_assembly
from togi.codegen.llvm.module import module_text
from togi.codegen.loops.printer import format_function
from togi.codegen.tape import typical_size
from togi.codegen.trace import ticks_function
from togi.errors import InputError
from togi.limits import check_working_memory, within_memory
from togi.plan import Choices, Plan, make_plan
from togi.runtime.artifact import Artifact
from togi.runtime.sizes import Sizes
from togi.schedule import tuned_schedule
from togi.specs import DType, Rounding, TensorSpec
from togi.targets import Target
from togi.tensor import Constant, Program, Tensor
from togi.tensor.extent import Extent, has_example, reserved
from togi.tensor.printer import format_program
from togi.tensor.traversal import topological_order

Shapes = Mapping[str, tuple[int, ...]]
Progress = Callable[[str], None]


@within_memory("Compiling the model")
def compile_model(
    model: ir.Model,
    shapes: Shapes | graph.Request,
    target: Target,
    progress: Progress | None = None,
    rounding: Rounding = "fast",
    embedded: bool = False,
    ram_limit: int | None = None,
    choices: Choices | None = None,
) -> Artifact:
    """`shapes` gives the whole shape of every input, and may say which dimensions to leave free."""
    if progress:
        progress("declaring operators")
    general = graph.generalize(model, _as_request(shapes), rounding)
    artifact = compile_program(
        general.program, target, progress=progress, embedded=embedded, ram_limit=ram_limit, choices=choices
    )

    # The program's variables come last, and are left over.
    inputs = zip(frontends.input_specs(model), artifact.inputs, strict=False)
    outputs = zip(frontends.output_specs(model), artifact.outputs, general.output_types, strict=False)
    return replace(
        artifact,
        inputs=tuple(_as_compiled(spec, found, spec.dtype) for spec, found in inputs),
        outputs=tuple(_as_compiled(spec, found, dtype) for spec, found, dtype in outputs),
        variables=frontends.variables(model),
        pinned={name: values.tobytes().hex() for name, values in general.pinned_values.items()},
    )


def _as_request(shapes: Shapes | graph.Request) -> graph.Request:
    return shapes if isinstance(shapes, graph.Request) else graph.Request(shapes, {}, {})


def _as_compiled(declared: TensorSpec, found: TensorSpec, dtype: DType) -> TensorSpec:
    return replace(declared, shape=found.shape, dtype=graph.interface_type(dtype))


def compile_program(
    program: Program,
    target: Target,
    scheduler: codegen.Scheduler | None = None,
    progress: Progress | None = None,
    embedded: bool = False,
    ram_limit: int | None = None,
    choices: Choices | None = None,
) -> Artifact:
    choices = choices or Choices()
    report = progress or (lambda _: None)
    report("planning kernels and memory")
    target = suited_target(program, target)
    plan = make_plan(program, target, embedded, ram_limit, choices)
    output_bytes = (reserved(output.size) * output.dtype.itemsize for output in program.outputs)
    check_working_memory(
        plan.memory.fixed_bytes + sum(size for size in output_bytes if isinstance(size, int))
    )
    report(f"lowering {len(plan.kernels)} kernels")
    module = codegen.Module(plan, target, scheduler or partial(tuned_schedule, choices), program.dimensions)
    binaries = codegen.binaries_for(module.imports, target, in_process=True)
    report("generating machine code")
    functions = [*module.functions, ticks_function(target)]
    image = codegen.build_image(functions, target, {function.symbol for function in module.imports})
    report("packing weights")
    weights, blocks = module.weights()
    return Artifact(
        inputs=tuple(map(_spec, program.inputs)),
        outputs=tuple(map(_spec, program.outputs)),
        target=target.name,
        architecture=target.architecture,
        features=tuple(sorted(target.features)),
        code=image.code,
        symbols=image.symbols,
        weights=weights,
        arena_bytes=typical_size(module.arena.bytes),
        scratch_bytes=typical_size(module.arena.scratch_bytes),
        kernels=tuple(module.kernels),
        checks=tuple(check.message for check in program.checks),
        blocks=blocks,
        sizes=_sizes(program, module) if program.dimensions or program.counted else None,
        imports=image.imports,
        binaries=binaries,
    )


def suited_target(program: Program, target: Target) -> Target:
    """Where only floats have the widest vectors, a quantised model is faster with the narrower ones."""
    if target.float_vector_bytes is None:
        return target
    weights = [tensor for tensor in topological_order(program.results) if isinstance(tensor, Constant)]
    floats, integers = (sum(w.values.size for w in weights if w.dtype.kind in kinds) for kinds in ("f", "iu"))
    return target.for_floats() if floats > integers else target


def _spec(tensor: Tensor) -> TensorSpec:
    shape = (n if isinstance(n, int) else str(n) if has_example(n) else None for n in tensor.shape)
    return TensorSpec(tensor.name, tuple(shape), tensor.dtype)


def _sizes(program: Program, module: codegen.Module) -> Sizes:
    tape = module.tape

    def entry(extent: Extent) -> int:
        return tape.entry(tape.of(reserved(extent)))

    margins = {s.extent - s.least: f"{s} >= {s.least}" for s in program.dimensions if s.least}
    for assumptions in {symbol.assumptions for symbol in program.dimensions if symbol.assumptions}:
        margins.update(assumptions.margins.items())
    return Sizes(
        dimensions=tuple(symbol.name for symbol in program.dimensions),
        assumptions=tuple((entry(margin), condition) for margin, condition in margins.items()),
        arena=tape.entry(module.arena.bytes),
        scratch=tape.entry(module.arena.scratch_bytes),
        outputs=tuple(tuple(map(entry, output.shape)) for output in program.outputs),
        counted=tuple(program.counted),
        steps=tape.steps,  # last, because the entries above add steps
    )


class Stages:
    """Each stage's result, computed only when it is asked for."""

    def __init__(
        self,
        model: ir.Model,
        shapes: Shapes | graph.Request,
        target: Target,
        rounding: Rounding,
        embedded: bool,
        ram_limit: int | None,
        choices: Choices,
    ) -> None:
        self.embedded, self.ram_limit, self.choices = embedded, ram_limit, choices
        self.model, self.shapes, self.target = model, shapes, target
        self.rounding: Rounding = rounding

    @cached_property
    def program(self) -> Program:
        return graph.generalize(self.model, _as_request(self.shapes), self.rounding).program

    @cached_property
    def suited(self) -> Target:
        return suited_target(self.program, self.target)

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.program, self.suited, self.embedded, self.ram_limit, self.choices)

    @cached_property
    def module(self) -> codegen.Module:
        return codegen.Module(
            self.plan, self.suited, partial(tuned_schedule, self.choices), self.program.dimensions
        )

    @cached_property
    def llvm(self) -> str:
        return module_text(self.module.functions, self.suited)

    @cached_property
    def assembly(self) -> str:
        return compile_assembly(self.llvm, self.suited)


_VIEWS: dict[str, Callable[[Stages], str]] = {
    "graph": lambda stages: graph.format_graph(
        graph.with_single_operators(graph.with_integer_operators(stages.model, stages.rounding))
    ),
    "tensors": lambda stages: format_program(stages.program),
    "plan": lambda stages: str(stages.plan),
    "schedule": lambda stages: "\n".join(
        f"{kernel.name}: {kernel.schedule}" for kernel in stages.module.kernels
    ),
    "loops": lambda stages: "\n\n".join(map(format_function, stages.module.functions)),
    "llvm": lambda stages: stages.llvm,
    "assembly": lambda stages: stages.assembly,
}
STAGES = tuple(_VIEWS)


def describe_stage(
    model: ir.Model,
    shapes: Shapes | graph.Request,
    target: Target,
    stage: str,
    rounding: Rounding = "fast",
    embedded: bool = False,
    ram_limit: int | None = None,
    choices: Choices | None = None,
) -> str:
    if stage not in _VIEWS:
        raise InputError(f"there is no stage {stage!r}; the stages are {', '.join(STAGES)}")
    return _VIEWS[stage](Stages(model, shapes, target, rounding, embedded, ram_limit, choices or Choices()))
