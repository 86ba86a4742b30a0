"""The memory that trees need, so that a fit that cannot have it is refused at its start."""

from ..._arrays import Place, require_memory
from ..._engines import Engine
from ..._engines.contract.trees.state import Targets
from .training import Training


def growing_bytes(n_rows: int, n_channels: int) -> int:
    """The scratch space of one tree."""
    return n_rows * (100 + 16 * n_channels)


def require_memory_to_grow(engine: Engine, training: Training, n_trees: int, n_draws: int) -> None:
    """What is certain beforehand: the bins, one tree's scratch space, and the least of nodes."""
    n_rows, n_features = training.data.X.shape
    targets = training.targets
    scratch = growing_bytes(min(n_draws, n_rows), 1 + targets.numbers.shape[0])
    what = f"growing on {n_rows:,} x {n_features:,} values"
    way_out = "Pass fewer rows or columns"
    require_memory(engine.place, n_rows * n_features + scratch, what, way_out)
    require_memory_for_nodes(engine.place, n_trees, n_trees, targets)


def require_memory_for_nodes(place: Place, n_trees: int, n_nodes: float, targets: Targets) -> None:
    # Joining the groups of trees holds every node twice.
    n_bytes = 2 * n_nodes * (37 + 8 * (targets.n_classes or targets.numbers.shape[0]))
    way_out = "Lower n_estimators, or limit the trees with max_depth or min_samples_leaf"
    require_memory(place, n_bytes + 64 * n_trees, f"{n_trees:,} such trees", way_out)
