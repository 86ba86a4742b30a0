"""What a PyTorch user does by habit: compiling, checkpoints and averaged weights."""

import copy
import io

import numpy as np
import pytest

import agnostic_dm as adm

torch = pytest.importorskip("torch")
X = torch.from_numpy(np.random.default_rng(0).normal(size=(200, 4))).float()
X[:, 3] = torch.arange(200) % 5
Y = X[:, 0] + X[:, 3] % 2
CALLS = {
    "knn": lambda X: adm.knn(X, k=3).distances,
    "pairwise_distances": lambda X: adm.pairwise_distances(X, metric="cosine"),
    "lstsq": lambda X: adm.lstsq(X, Y, ridge=1.0).solution,
}


def network(n_trees, **options):
    forest = adm.RandomForestRegressor(n_trees, categorical_features=[3], random_state=0, **options)
    return torch.nn.Sequential(forest.fit(X, Y).to_torch())


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.long
def test_a_compiled_function_has_one_graph_before_the_call_and_one_after(call):
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph

    def step(X):
        return call(X * 2).sin().sum()

    torch.compiler.reset()
    rows = X.clone().requires_grad_()
    eager, compiled = step(rows), torch.compile(step, backend=backend)(rows)
    assert len(graphs) == 2
    assert compiled == eager
    assert torch.equal(*(torch.autograd.grad(value, rows)[0] for value in (compiled, eager)))


@pytest.mark.parametrize("other", [{"n_trees": 7}, {"n_trees": 1, "min_samples_leaf": 200}])
def test_a_state_loads_into_trees_of_another_size(other):
    for saved, resumed in (network(3), network(**other)), (network(**other), network(3)):
        resumed.load_state_dict(saved.state_dict())
        assert torch.equal(resumed(X), saved(X))


def test_a_state_with_other_outputs_or_a_gap_changes_nothing():
    two, three = (
        adm.HistGradientBoostingRegressor(max_iter=2).fit(X, X[:, :k]).to_torch() for k in (2, 3)
    )
    expected = two(X)
    with pytest.raises(RuntimeError, match="other kinds of output"):
        two.load_state_dict(three.state_dict())
    state = adm.HistGradientBoostingRegressor(max_iter=3).fit(X, X[:, :2]).to_torch().state_dict()
    del state["left"]
    with pytest.raises(RuntimeError, match=r"Missing key.*left"):
        two.load_state_dict(state)
    assert torch.equal(two(X), expected)


def test_averaging_a_network_leaves_its_forest_as_it_is():
    model = network(3).append(torch.nn.Unflatten(0, (-1, 1))).append(torch.nn.Linear(1, 1))
    decay = torch.optim.swa_utils.get_ema_multi_avg_fn(0.9)
    averaged = torch.optim.swa_utils.AveragedModel(model, multi_avg_fn=decay, use_buffers=True)
    by_hand = copy.deepcopy(model)
    for _ in range(5):
        averaged.update_parameters(model)
        for old, new in zip(
            by_hand.state_dict().values(), model.state_dict().values(), strict=True
        ):
            old.copy_(0.9 * old + 0.1 * new)
    assert torch.equal(averaged.module[0](X), model[0](X))
    assert torch.equal(by_hand[0](X), model[0](X))


@pytest.mark.parametrize(
    "kind",
    [
        adm.RidgeClassifierCV,
        adm.LogisticRegression,
        adm.KNeighborsClassifierCV,
        adm.RandomForestClassifier,
        adm.HistGradientBoostingClassifier,
    ],
)
def test_an_estimator_in_a_checkpoint_loads_with_the_safe_globals(kind):
    model = kind().fit(X, (Y > 0).long())
    torch.save({"probe": model}, file := io.BytesIO())
    with torch.serialization.safe_globals(adm.safe_globals()):
        loaded = torch.load(io.BytesIO(file.getvalue()))["probe"]
    assert torch.equal(loaded.predict(X), model.predict(X))


def test_the_result_of_lstsq_prints_as_a_table():
    A = torch.tensor([[1.0], [2.0], [1.0]], requires_grad=True)
    result = adm.lstsq(A, torch.tensor([2.0, 4.0, 5.0]), groups=["a", "a", "b"])
    heading, first, second = (line.split()[:3] for line in repr(result).splitlines())
    assert (heading, first, second) == (
        ["group", "(Intercept)", "x0"],
        ["a", "0", "2"],
        ["b", "0", "5"],
    )


def test_a_batch_and_a_nested_tensor_get_the_right_advice():
    with pytest.raises(ValueError, match="loop over them"):
        adm.Ridge().fit(X.reshape(2, 100, 4), Y.reshape(2, 100))
    clouds = torch.nested.nested_tensor([X[:5], X[5:]], layout=torch.jagged)
    with pytest.raises(TypeError, match=r"nested tensor.*groups="):
        adm.knn(clouds, k=2)
