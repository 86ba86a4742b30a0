"""A network's embeddings feed a forest and a k-NN; network and forest ship as one module."""

import torch
from sklearn.datasets import load_digits

import agnostic_dm as adm

device = "cuda" if torch.cuda.is_available() else "cpu"
pixels, labels = (torch.asarray(a, device=device) for a in load_digits(return_X_y=True))
pixels, train, test = pixels.float() / 16, slice(0, 1400), slice(1400, None)

torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Linear(64, 24), torch.nn.ReLU()).to(device)
with_head = torch.nn.Sequential(network, torch.nn.Linear(24, 10)).to(device)
optimizer = torch.optim.Adam(with_head.parameters(), lr=0.02)
for _ in range(100):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(with_head(pixels[train]), labels[train]).backward()
    optimizer.step()

embeddings = network(pixels)
forest = adm.RandomForestClassifier(20, max_depth=8, random_state=0)
for model in (forest, adm.KNeighborsClassifier()):
    model.fit(embeddings[train], labels[train])
    print(f"{type(model).__name__}: {model.score(embeddings[test], labels[test]):.1%} right")

whole = torch.nn.Sequential(network, forest.to_torch())
program = torch.export.export(whole, (pixels[:8],), dynamic_shapes=({0: torch.export.Dim("rows")},))
torch.export.save(program, "digits.pt2")

served = torch.export.load("digits.pt2").module()
torch.testing.assert_close(served(pixels), forest.predict_proba(embeddings))
print("digits.pt2 gives the forest's probabilities from pixels.")
