"""The one lowering: any nest under any legal schedule becomes a loop IR function."""

from togi.codegen.lower.nest_loops import lower_nest
from togi.codegen.lower.packing import Packing
from togi.codegen.lower.routine import lower_routine

__all__ = ["Packing", "lower_nest", "lower_routine"]
