"""A network learns features from which least squares fits any sine wave on ten points."""

import torch

import agnostic_dm as adm

torch.manual_seed(0)
features = torch.nn.Sequential(torch.nn.Linear(1, 32), torch.nn.Tanh(), torch.nn.Linear(32, 3))
optimizer = torch.optim.Adam(features.parameters(), lr=0.02)

for step in range(201):
    x = 8 * torch.rand(32, 20, 1) - 4  # 32 tasks, each with 10 points to fit and 10 to test
    y = torch.sin(x + 6.3 * torch.rand(32, 1, 1))
    basis = features(x)
    fit = adm.lstsq(basis[:, :10], y[:, :10], ridge=1e-3, fit_intercept=True)
    loss = torch.mean((basis[:, 10:] @ fit.solution + fit.intercept[:, None] - y[:, 10:]) ** 2)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step:>3}: error on the test points {loss.item():.4f}")
