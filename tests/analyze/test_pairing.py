from support.made_up_profiles import bare

from togi.analyze.pairing import Pair, pair_kernels
from togi.analyze.profile import Kernel, Node


def fused(**kernels):
    return bare([Kernel(name, 1, nodes=tuple(map(Node, nodes))) for name, nodes in kernels.items()])


def test_kernels_pair_by_their_source_nodes_however_they_were_fused():
    first = fused(k0="ab", k1="c", k2="d", copy="", gone="x")
    second = fused(k0="a", k1="bc", renamed="d", new="y", copy="")
    assert pair_kernels(first, second) == [
        Pair((0, 1), (0, 1)),
        Pair((2,), (2,)),
        Pair((3,), (4,)),
        Pair((4,), ()),
        Pair((), (3,)),
    ]
