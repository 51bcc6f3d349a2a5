"""Delegates for tests. They compute with togi's NumPy evaluator, and so need no compile."""

from togi.delegates import Delegate, Device
from togi.frontends import read_model
from togi.graph import evaluate_model


class Picky(Delegate):
    """It takes the operators in `only`, or else all but those in `but`. `fails` is `compile` or `run`."""

    transfer_cost = 0
    device = Device("abacus", "npu", "tests", "1.0")

    def __init__(self, only="", but="", fails="", name="picky"):
        self.only, self.but, self.fails, self.name = only.split(), but.split(), fails, name
        self.asked, self.compiled, self.runs = [], [], 0

    @classmethod
    def devices(cls):
        return [cls.device]

    def refusal(self, node):
        self.asked.append(node)
        takes = node.op_type in self.only if self.only else node.op_type not in self.but
        return None if takes else f"it has no {node.op_type}"

    def compile(self, subgraph, options):
        if self.fails == "compile":
            raise RuntimeError("out of beads")
        self.compiled.append(subgraph)
        model, names = read_model(subgraph), [value.name for value in subgraph.graph.input]

        def run(inputs):
            self.runs += 1
            if self.fails == "run":
                raise RuntimeError("a bead is stuck")
            return list(evaluate_model(model, dict(zip(names, inputs, strict=True))).values())

        return run


def install_plugins(folder, monkeypatch, **entries):
    """As if a package had these entry points."""
    (metadata := folder / "beads-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: beads\nVersion: 1.0\n")
    lines = [f"{name} = {value}" for name, value in entries.items()]
    (metadata / "entry_points.txt").write_text("\n".join(["[togi.delegates]", *lines]))
    monkeypatch.syspath_prepend(folder)


def devices_of(model):
    """By each node's first output."""
    return {each.output: each.device for each in model.placements}


def reasons_of(model):
    return {each.output: each.reason for each in model.placements}
