"""A MkDocs hook that lets mkdocstrings find the public classes.

For the sake of pickles they name a public module, while their methods name the one that defines
them. mkdocstrings would follow the two in a circle.
"""

import agnostic_dm as adm


def on_pre_build(**_: object) -> None:
    for module in adm, adm.results:
        for name in module.__all__:
            if isinstance(public := getattr(module, name), type):
                public.__module__ = public.__init__.__module__
