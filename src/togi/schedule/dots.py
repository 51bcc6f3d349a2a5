"""When a reduction may use one of the target's dot-product instructions."""

from togi.plan import Buffer, Nest, Region
from togi.plan.products import narrow_factors
from togi.targets import DotProduct, Target
from togi.tensor import Apply, Axis, Guarded, Literal, Load
from togi.tensor.traversal import walk


def dot_product_for(nest: Nest, vector: Axis | None, target: Target) -> DotProduct | None:
    """The instruction that takes neighbours along the last reduction axis together, if one fits.

    Each activation must be the same for all lanes, with its neighbours next to it in memory.
    """
    reduction = nest.reduction
    if reduction is None or reduction.op != "add" or vector not in nest.axes or not reduction.axes:
        return None
    factors = narrow_factors(reduction.term)
    channel = reduction.axes[-1]
    if not factors or not isinstance(channel.extent, int):
        return None
    fitting = (d for d in target.dot_products if (d.left, d.right) == (factors[0].dtype, factors[1].dtype))
    dot = next((d for d in fitting if d.suits(channel.extent)), None)
    if dot is None:
        return None
    # A ragged last group reads on into whatever follows, and multiplies that by the weights' zero padding.
    ragged = channel.extent % dot.group != 0
    weights = (
        factors[1].operands[0] if isinstance(factors[1], Apply) and factors[1].op == "cast" else factors[1]
    )
    if ragged and not (isinstance(weights, Load) and not isinstance(weights.tensor, Buffer)):
        return None
    for node in (node for factor in factors for node in walk(factor)):
        match node:
            case Load(Buffer() as buffer, (address,)):
                fits = node.dtype == dot.left and address.stride(channel) == 1 and vector not in address.axes
                fits &= not ragged or buffer.region in (Region.ARENA, Region.SCRATCH)
            case Load():
                fits = {channel, vector} <= node.free_axes and nest.is_repacked(node)
            case Guarded():
                fits = all(
                    condition.index.axes.isdisjoint((channel, vector)) for condition in node.conditions
                )
            case _:
                fits = isinstance(node, Literal) or (isinstance(node, Apply) and node.op in ("add", "cast"))
        if not fits:
            return None
    return dot
