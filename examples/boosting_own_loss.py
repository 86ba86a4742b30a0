"""Boosting on a network's embeddings with a focal loss, to find a rare class. It stays in torch."""

import torch
from sklearn.datasets import load_digits

import agnostic_dm as adm

device = "cuda" if torch.cuda.is_available() else "cpu"
pixels, digits = (torch.asarray(a, device=device) for a in load_digits(return_X_y=True))
pixels, train, test = pixels.float() / 16, slice(0, 1400), slice(1400, None)

torch.manual_seed(0)
encoder = torch.nn.Sequential(torch.nn.Linear(64, 16), torch.nn.Tanh()).to(device)
autoencoder = torch.nn.Sequential(encoder, torch.nn.Linear(16, 64)).to(device)
optimizer = torch.optim.Adam(autoencoder.parameters(), lr=0.02)
for _ in range(200):
    optimizer.zero_grad()
    (autoencoder(pixels[train]) - pixels[train]).square().mean().backward()
    optimizer.step()


def focal_loss(raw: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """The log loss, with less say for rows that are already right."""
    margin = (2 * y - 1) * raw
    return -torch.sigmoid(-margin).square() * torch.nn.functional.logsigmoid(margin)


embeddings, is_eight = encoder(pixels), digits == 8
model = adm.HistGradientBoostingRegressor(
    focal_loss, max_iter=40, learning_rate=0.3, max_leaf_nodes=8, random_state=0
)
model.fit(embeddings[train], is_eight[train])
scores = model.predict(embeddings[test])
print(f"Area under the ROC curve: {adm.metrics.concordance(is_eight[test], scores):.3f}")

detector = torch.nn.Sequential(encoder, model.to_torch())
torch.testing.assert_close(detector(pixels[test]).double(), scores)
print(f"{int((scores > 0).sum())} eights found; there are {int(is_eight[test].sum())}.")
