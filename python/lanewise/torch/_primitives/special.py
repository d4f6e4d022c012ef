"""Special functions."""

import math

from ..._ir.arrays import Array, apply
from ..._ir.scalars import call
from ..._ir.special import digamma, erfinv, incomplete_gamma, lgamma, scaled_bessel, trigamma, zeta
from .elementwise import elementwise
from .table import Spec, primitive

elementwise("lgamma")(lgamma)
elementwise("digamma")(digamma)
elementwise("erfinv")(erfinv)
elementwise("special_i0e")(lambda x: scaled_bessel(0, x))
elementwise("special_i1e")(lambda x: scaled_bessel(1, x))
elementwise("i0")(lambda x: scaled_bessel(0, x) * call("exp", abs(x)))
elementwise("special_i1")(lambda x: scaled_bessel(1, x) * call("exp", abs(x)))
elementwise("igamma")(lambda a, x: incomplete_gamma(a, x, upper=False))
elementwise("igammac")(lambda a, x: incomplete_gamma(a, x, upper=True))


@primitive("polygamma")
def polygamma(out: Spec, order: int, x: Array) -> Array:
    scale = (-1.0) ** (order + 1) * math.factorial(order)
    formula = {0: digamma, 1: trigamma}.get(order, lambda y: scale * zeta(order + 1, y))
    return apply(formula, x.to(out.element).widened())
