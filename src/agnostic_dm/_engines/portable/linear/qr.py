"""The careful route's pass over the data: QR by blocks of rows."""

from ...._arrays import Array
from ...._arrays.linalg import power_of_two_below, triangularize
from ...contract.linear.problems import Factor, Problems, Settings
from ...contract.linear.rows import find_origin, find_root_unit, fold_rows, working_rows

Reduced = tuple[Array, Array, Array]  # as `triangularize` returns them


def triangular_factor(problems: Problems, settings: Settings) -> Factor:
    xp = problems.place.xp
    origin = find_origin(problems, settings)
    root_unit = find_root_unit(problems)

    def peaks(rows: slice) -> Array:
        parts = working_rows(problems, origin, rows, root_unit)
        return xp.concat([xp.max(xp.abs(part), axis=1, keepdims=True) for part in parts], axis=2)

    magnitudes = fold_rows(problems, settings, peaks, xp.maximum)
    is_finite = xp.all(xp.isfinite(magnitudes), axis=2, keepdims=True)
    all_finite = bool(xp.all(is_finite))
    scales = power_of_two_below(xp.where(is_finite, magnitudes, 0.0))
    n_unknowns = problems.design.shape[2] + settings.fit_intercept
    design_scales, target_scales = scales[:, :, :n_unknowns], scales[:, :, n_unknowns:]

    def factor_block(rows: slice) -> Reduced:
        design, targets = working_rows(problems, origin, rows, root_unit)
        if not all_finite:
            design, targets = xp.where(is_finite, design, 0.0), xp.where(is_finite, targets, 0.0)
        return triangularize(design / design_scales, targets / target_scales)

    def merge(upper: Reduced, lower: Reduced) -> Reduced:
        stacked = (xp.concat(pair, axis=1) for pair in zip(upper[:2], lower[:2], strict=True))
        triangle, targets, leftover = triangularize(*stacked)
        return triangle, targets, leftover + upper[2] + lower[2]

    reduced = fold_rows(problems, settings, factor_block, merge)
    return Factor(*reduced, design_scales, target_scales, root_unit, origin, is_finite[:, 0, 0])
