"""Compiles and calls models under a cap on memory, and says how each ended.

python capped.py BYTES MODEL...    prints a line of JSON for each model
"""

import json
import resource
import subprocess
import sys


def outcomes_under(cap, paths):
    """For each, the message of togi's error, or None if it ran. Any other exception is a failure."""
    command = [sys.executable, "-P", __file__, str(cap), *paths]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def _outcome(path):
    import numpy as np

    import togi

    try:
        model = togi.compile(path, threads=1, cache=False)
        model(*(np.zeros([n if isinstance(n, int) else 1 for n in x.shape], x.dtype) for x in model.inputs))
    except togi.TogiError as error:
        return str(error)
    return None


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]),) * 2)
    for path in sys.argv[2:]:
        print(json.dumps(_outcome(path)), flush=True)
