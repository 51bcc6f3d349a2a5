"""Times the refusal of small files that ask for a terabyte, each in a new process under a 2 GB cap."""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.capped import outcomes_under
from support.greedy_models import GREEDY

CAP, MOST_SECONDS = 2 * 10**9, 2


def main() -> int:
    slowest, accepted = 0.0, 0
    for name, write in GREEDY.items():
        with tempfile.TemporaryDirectory() as folder:
            path = write(Path(folder))
            size = sum(file.stat().st_size for file in Path(folder).iterdir())
            began = time.perf_counter()
            (message,) = outcomes_under(CAP, [path])
            seconds = time.perf_counter() - began
        print(
            f"{name:42} {size:9,} bytes {seconds:5.2f} s  {message and message.rpartition(': ')[2]}",
            flush=True,
        )
        slowest, accepted = max(slowest, seconds), accepted + (message is None)
    print(f"{len(GREEDY) - accepted} of {len(GREEDY)} were refused, the slowest in {slowest:.2f} s.")
    return int(accepted > 0 or slowest > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
