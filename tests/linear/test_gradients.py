"""Autograd through `lstsq`, against finite differences."""

import numpy as np
import pytest

import agnostic_dm as adm


def tensors(backend, *shapes):
    rng = np.random.default_rng(0)
    return [backend.asarray(rng.random(shape) + 0.2).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((6, 2), {"standard_errors": True}),
        ((6, 2), {"ridge": 0.3, "precision": "high"}),
        ((3, 4), {}),
        ((3, 4), {"ridge": 0.3}),
    ],
)
def test_gradcheck(torch, backend, engine, shape, options, fit_intercept):
    def outputs(A, b, weights):
        result = adm.lstsq(A, b, weights=weights, fit_intercept=fit_intercept, **options)
        fields = [result.solution, result.intercept, result.residual_sum_of_squares]
        fields += [result.standard_errors, result.intercept_standard_error]
        return torch.cat([field.flatten() for field in fields if field is not None])

    inputs = tensors(backend, (2, *shape), (1, shape[0], 2), shape[:1])
    assert torch.autograd.gradcheck(outputs, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(outputs, inputs, fast_mode=True)
    with torch.no_grad():
        unrecorded = outputs(*inputs)
    torch.testing.assert_close(outputs(*inputs), unrecorded, rtol=1e-13, atol=1e-13)


def test_omitted_rows_get_no_gradient(torch, backend, engine):
    A, b = tensors(backend, (2, 7, 2), (2, 7, 2))
    gaps = np.zeros((2, 7, 4))
    gaps[0, 1, 0] = gaps[1, 2, 3] = np.nan
    gaps = backend.asarray(gaps)

    def solution(A, b):
        A, b = A + gaps[..., :2], b + gaps[..., 2:]
        return adm.lstsq(A, b, nan_policy="omit", fit_intercept=True).solution

    assert torch.autograd.gradcheck(solution, (A, b))


def test_a_deficient_problem_has_gradients_only_where_they_exist(torch, backend, engine):
    column, b, weights = tensors(backend, (2, 6, 1), (2, 6), (2, 6))
    A = torch.cat([column, column ** backend.asarray([[[1.0]], [[2.0]]])], dim=2).detach()
    assert torch.autograd.gradcheck(lambda b, w: adm.lstsq(A, b, weights=w).solution, (b, weights))
    A.requires_grad_()
    assert torch.autograd.gradcheck(lambda A: adm.lstsq(A, b, ridge=0.1).solution, (A,))
    assert torch.autograd.gradcheck(lambda A: adm.lstsq(A, b).solution[1], (A,))
    with pytest.raises(RuntimeError, match="rank-deficient"):
        adm.lstsq(A, b).solution.sum().backward()


def test_a_problem_with_nan_leaves_the_others_gradients_alone(torch, backend, engine):
    A, b = (values.detach().float() for values in tensors(backend, (2, 6, 2), (2, 6)))
    A[0, 0, 0] = torch.nan
    A.requires_grad_()
    together, alone = adm.lstsq(A, b, fit_intercept=True), adm.lstsq(A[1], b[1], fit_intercept=True)
    (found,) = torch.autograd.grad(together.solution[1].sum(), A)
    torch.testing.assert_close(found, *torch.autograd.grad(alone.solution.sum(), A))
