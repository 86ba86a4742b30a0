"""Put weights and targets in fixed point, so that their sums are exact int64."""

from ...._arrays import Array, namespace, scatter_add, scatter_max, scatter_min
from ...._arrays.elementwise import clip, power_of_two_floor
from ...._arrays.segments import Segments
from ...._arrays.selection import gather
from ...contract.tree_state import FULL_SCALE, Frontier, NodeSums, Targets
from ...contract.tuning import Resources


def sum_nodes(engine: Resources, targets: Targets, frontier: Frontier) -> NodeSums:
    """Put each node's weights and targets in fixed point, and add them up.

    Scales are powers of two, so that counts and integer targets stay exact.
    """
    place = engine.place
    xp = place.xp
    wide = place.widest_float
    sizes = frontier.sizes
    n_nodes = sizes.shape[0]
    nodes = Segments(sizes, frontier.rows.shape[0])
    owner = nodes.owner

    heaviest = power_of_two_floor(scatter_max(owner, frontier.weights, n_nodes, 0.0))
    rows = power_of_two_floor(xp.astype(sizes, wide))
    weights = frontier.weights / nodes.spread(heaviest)
    weights *= nodes.spread(FULL_SCALE / rows)
    weights = clip(xp.round(weights), low=1.0)  # A row that takes part always weighs something.
    amounts = [xp.astype(weights, xp.int64)]

    if targets.n_classes:
        classes = gather(targets.classes, frontier.rows)
        totals = scatter_add(classes * n_nodes + owner, amounts[0], targets.n_classes * n_nodes)
        return NodeSums(
            amounts=amounts[0][None, :],
            classes=classes,
            totals=xp.reshape(totals, (targets.n_classes, n_nodes)),
            squares=place.zeros((0, n_nodes), xp.int64),
            weight_scale=heaviest * rows,
            origin=place.zeros((0, n_nodes), wide),
            spread=place.zeros((0, n_nodes), wide),
        )

    numbers = [gather(target, frontier.rows) for target in xp.unstack(targets.numbers)]
    origins = [scatter_min(owner, target, n_nodes, xp.inf) for target in numbers]
    offsets = [target - nodes.spread(least) for target, least in zip(numbers, origins, strict=True)]
    spreads = [power_of_two_floor(scatter_max(owner, offset, n_nodes, 0.0)) for offset in offsets]
    scaled = [offset / nodes.spread(unit) for offset, unit in zip(offsets, spreads, strict=True)]
    amounts += [_to_int64(weights * target) for target in scaled]
    return NodeSums(
        amounts=xp.stack(amounts),
        classes=targets.classes,
        totals=xp.stack(list(map(nodes.sum, amounts))),
        squares=xp.stack([nodes.sum(_to_int64(weights * t * t)) for t in scaled]),
        weight_scale=heaviest * rows,
        origin=xp.stack(origins),
        spread=xp.stack(spreads),
    )


def _to_int64(values: Array) -> Array:
    xp = namespace(values)
    return xp.astype(xp.round(values), xp.int64)
