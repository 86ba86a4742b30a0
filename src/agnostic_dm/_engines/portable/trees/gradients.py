"""A round's hessians and gradients in fixed point."""

from ...._arrays import Array, namespace
from ...._arrays.elementwise import clip
from ...contract.trees.fixed_point import coarse_hessian_unit, gradient_unit, hessian_unit


def fixed_point(hessians: Array, gradients: Array) -> tuple[Array, float, float]:
    xp = namespace(hessians)
    n_rows = hessians.shape[1]

    def whole(values: Array, unit: float) -> Array:
        return xp.astype(xp.round(values / unit), xp.int64)

    coarse = coarse_hessian_unit(float(xp.max(hessians)), n_rows)
    of_hessians = hessian_unit(coarse, int(xp.max(xp.sum(whole(hessians, coarse), axis=1))), n_rows)
    of_gradients = gradient_unit(float(xp.max(xp.abs(gradients))), n_rows)
    amounts = [clip(whole(hessians, of_hessians), low=1), whole(gradients, of_gradients)]
    return xp.stack(amounts, axis=2), of_hessians, of_gradients
