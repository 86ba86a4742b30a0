"""Classify half-precision torch embeddings by cosine, without leaving their device."""

import torch
from sklearn.datasets import load_digits

import agnostic_dm as adm

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
images, labels = (torch.asarray(part, device=device) for part in load_digits(return_X_y=True))
encoder = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU()).to(device)
with torch.no_grad():
    embeddings = encoder(images.float() / 16).to(torch.bfloat16)

model = adm.KNeighborsClassifierCV(metric="cosine", weights="distance")
model.fit(embeddings[:1200], labels[:1200])
print(f"k = {model.n_neighbors_}, accuracy {model.score(embeddings[1200:], labels[1200:]):.1%}")
print("The first test digits:", model.predict(embeddings[1200:1208]))
