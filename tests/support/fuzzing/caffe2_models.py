"""Damaged forms of small Caffe2 models, in binary and as text, with their value_info.json."""

import json
from collections import defaultdict
from functools import cache, partial

import numpy as np

from support.caffe2_cases import CASES
from support.caffe2_nets import Message, binary, net, op, text
from support.fuzzing.damage import damaged_as, damaged_bytes
from support.fuzzing.running import compile_and_run

_FILLS = ["ConstantFill", "GaussianFill", "MSRAFill", "UniformFill", "XavierFill"]


@cache
def corpus():
    return [case for _, case in sorted(CASES.items())]


def prepare(random, folder):
    case = random.choice(corpus())
    fills = [_generated(fill, random) if random.random() < 0.1 else fill for fill in case.fills]
    suffix, write = (".pbtxt", _text) if random.random() < 0.2 else (".pb", _binary)
    has_shapes = random.random() < 0.8
    types = {name: [x.dtype.name, [*x.shape] if has_shapes else None] for name, x in case.inputs.items()}
    parts = {
        f"predict_net{suffix}": (_tree(case.predict), write),
        f"init_net{suffix}": (_tree(net(*fills)), write),
        "value_info.json": (types, lambda tree: json.dumps(tree).encode()),
    }
    (victim,) = random.choices(list(parts), [6, 2 * bool(fills), 2])
    for name, (tree, writer) in parts.items():
        if name != victim:
            content = writer(tree)
        elif random.random() < 0.15:
            content = damaged_bytes(writer(tree), random)
        else:
            content = damaged_as(
                writer, tree, random, any_type=name.endswith("json") and random.random() < 0.3
            )
        (folder / name).write_bytes(content)
    return partial(compile_and_run, folder, case.inputs)


def _generated(fill, random):
    """The same blob, from an operator that makes up its values."""
    arguments = {dict(argument)["name"]: argument[-1][1] for name, argument in fill if name == "arg"}
    return op(random.choice(_FILLS), "", dict(fill)["output"], shape=arguments["shape"])


def _tree(message):
    fields = defaultdict(list)
    for name, value in message:
        fields[name].append(_tree(value) if isinstance(value, Message) else value)
    is_single = {"name", "type", "n", "s"}.__contains__
    return {
        name: x[0] if is_single(name) or isinstance(x[0], np.ndarray) else x for name, x in fields.items()
    }


def _message(tree):
    pairs = [(name, x) for name, each in tree.items() for x in (each if isinstance(each, list) else [each])]
    return Message((name, _message(x) if isinstance(x, dict) else x) for name, x in pairs if x is not None)


def _binary(tree):
    return binary(_message(tree))


def _text(tree):
    return text(_message(tree)).encode()
