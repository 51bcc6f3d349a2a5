"""Feeds togi's readers damaged files. Prints each fault, and then the count of each outcome.

python trials/malformed_files.py                        # the whole trial
python trials/malformed_files.py onnx --first 0 --count 500
python trials/malformed_files.py onnx --replay 17 --folder case/    # in this process, and keeps the files
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.fuzzing.campaign import SUBJECTS, prepared, verdicts

_COUNTS = {"onnx": 10_000, "tflite": 5000, "caffe2": 5000, "records": 1000}
_DEFAULT_COUNT = 5000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("subjects", nargs="*", metavar="SUBJECT", help=", ".join(SUBJECTS))
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, help="of seeds for each subject")
    parser.add_argument("--replay", type=int, metavar="SEED")
    parser.add_argument("--folder", type=Path, default=Path("case"))
    arguments = parser.parse_args()
    if arguments.replay is not None:
        arguments.folder.mkdir()
        print(prepared(arguments.subjects[0], arguments.replay, arguments.folder)(print))
        return 0
    faults = 0
    for name in arguments.subjects or SUBJECTS:
        outcomes: Counter[str] = Counter()
        count = arguments.count or _COUNTS.get(name, _DEFAULT_COUNT)
        for seed, outcome, detail in verdicts(name, range(arguments.first, arguments.first + count)):
            outcomes[outcome] += 1
            if outcome == "fault":
                print(f"{name} {seed}: {detail}", flush=True)
        print(f"{name}: {count} files, {dict(sorted(outcomes.items()))}", flush=True)
        faults += outcomes["fault"]
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
