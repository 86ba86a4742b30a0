"""The methods that make a single tree readable."""

from ..single import SingleTree


class ReadableTree(SingleTree):
    pass
