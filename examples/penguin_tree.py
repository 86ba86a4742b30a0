"""Grow, prune, assess and read a tree on a table with text and gaps. Needs pandas and `plot`."""

from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

import agnostic_dm as adm

penguins = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv")
train, rest = map(pd.DataFrame, train_test_split(penguins, train_size=0.5, random_state=0))
valid, test = map(pd.DataFrame, train_test_split(rest, train_size=0.5, random_state=0))
X, y = train.drop(columns="species"), train["species"]

grown = adm.DecisionTreeClassifier(criterion="logworth", bonferroni=True).fit(X, y)
print("Each input's best first split", grown.split_report(X, y), sep="\n")

# Columns match by name, so the target may stay in the frame.
sequence = grown.subtree_sequence(valid, valid["species"])
print("\nThe best subtree of each size", sequence, sep="\n")
adm.plot.subtree_sequence(sequence).figure.savefig("penguin_subtrees.png")

tree = grown.prune(valid, valid["species"])
print(f"\nAccuracy on the test rows: {tree.score(test, test['species']):.1%}")
print("\nThe rules, counted on the test rows", tree.rules(test, test["species"]), sep="\n")
print("\nThe same in SQL", tree.to_sql(), sep="\n")
adm.plot.tree(tree).figure.savefig("penguin_tree.png")
