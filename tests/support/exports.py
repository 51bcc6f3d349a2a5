"""Small models that exercise an export, and the means to build C against one."""

import subprocess

import numpy as np

from support.files import program
from support.graphs import model_of, node, noise

PICTURE = {"x": noise(1, 3, 24, 24)}
LOOKUP = {"indices": np.array([2, 0, 1, 2], np.int64), "keep": np.array([True, False, True, True])}
TABLE = np.arange(6, dtype=np.float32).reshape(3, 2)


def classifier():
    """Its convolution is worth sharing between threads."""
    nodes = [
        node("Conv", "x filters", "features"),
        node("Relu", "features", "active"),
        node("GlobalAveragePool", "active", "pooled"),
        node("Flatten", "pooled", "flat"),
        node("MatMul", "flat classes", "logits"),
        node("Softmax", "logits"),
    ]
    return model_of(nodes, PICTURE, {"filters": noise(64, 3, 1, 1), "classes": noise(64, 10) / 8})


def lookup():
    """It checks its indices, and the data decides its output's length."""
    nodes = [node("Gather", "table indices", "rows", name="look"), node("Compress", "rows keep", axis=0)]
    return model_of(nodes, LOOKUP, {"table": TABLE})


def execute(*command, status=0, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def build_c(source, folders, output, *flags):
    """Links to the static library in each folder."""
    (path := output.with_suffix(".c")).write_text(source)
    includes = [f"-I{folder}" for folder in folders]
    archives = [archive for folder in folders for archive in folder.glob("*.a")]
    strict = "-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror"
    execute(program("gcc"), *strict, *includes, path, *archives, *flags, "-o", output)
    return output


def on_cpu(cpu):
    """The start of a command that runs a program on an emulated x86-64."""
    return program("qemu-x86_64"), "-cpu", cpu
