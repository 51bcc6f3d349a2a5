"""Writes recorded.npz: Caffe2's outputs for the cases of this package, and nothing else.

The file in the repository comes from the Caffe2 in PyTorch 1.10.2, on x86-64. Another CPU gives float results
that differ in the last bit. This script needs a Python that has Caffe2, and not togi:

    micromamba create -n caffe2 -c conda-forge "pytorch-cpu=1.10" "protobuf<3.21" "numpy<1.24" future six
    cd tests && micromamba run -n caffe2 python -m support.caffe2_cases.record
"""

import numpy as np
from caffe2.python import workspace

from support.caffe2_cases import CASES, RECORDING
from support.caffe2_nets import binary, net


def run(case):
    workspace.ResetWorkspace()
    workspace.RunNetOnce(binary(net(*case.fills)))
    for name, array in case.inputs.items():
        workspace.FeedBlob(name, array)
    workspace.RunNetOnce(binary(case.predict))
    return {name: workspace.FetchBlob(name) for name in case.outputs}


if __name__ == "__main__":
    outputs = {name: run(case) for name, case in CASES.items() if not case.expected}
    np.savez_compressed(RECORDING, **{f"{name}:{k}": v for name in outputs for k, v in outputs[name].items()})
