"""Parameters that several estimators share are described once."""

import inspect
import textwrap
from collections.abc import Callable
from typing import TypeVar

Model = TypeVar("Model", bound=type)


def documented(meanings: dict[str, str]) -> Callable[[Model], Model]:
    """Add the constructor's parameters to a class's docstring."""

    def extend(model: Model) -> Model:
        entries = [
            f"{name}\n" + textwrap.indent(textwrap.fill(meanings[name], 88), "    ")
            for name in inspect.signature(model).parameters
        ]
        summary = inspect.cleandoc(model.__doc__ or "")
        model.__doc__ = "\n".join([f"{summary}\n\nParameters\n----------", *entries])
        return model

    return extend
