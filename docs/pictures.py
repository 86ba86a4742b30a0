"""A MkDocs hook: run a page's code, and show each figure below the block that drew it."""

import contextlib
import io
import re
import tempfile
from collections.abc import Iterator
from typing import Any

from matplotlib import pyplot
from mkdocs.structure.files import File

BLOCK = re.compile(r"^```python\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
DRAWS = re.compile(r"adm\.plot\.|pyplot")


def on_files(files: Any, config: Any) -> Any:
    pyplot.switch_backend("agg")
    for page in files.documentation_pages():
        text, shown = page.content_string, {}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for number, (end, image) in enumerate(draw(text, page.src_uri), 1):
                uri = f"pictures/{page.name}-{number}.png"
                files.append(File.generated(config, uri, content=image))
                shown[end] = shown.get(end, "") + f"\n![The figure that this code draws]({uri})\n"
        for end in sorted(shown, reverse=True):
            text = text[:end] + shown[end] + text[end:]
        if shown:
            page.content_string = text
    return files


def draw(text: str, name: str) -> Iterator[tuple[int, bytes]]:
    """(where the block ends, a PNG) for each figure. Blocks after the last figure are not run."""
    blocks, namespace = list(BLOCK.finditer(text)), {}
    while blocks and not DRAWS.search(blocks[-1][1]):
        blocks.pop()
    for block in blocks:
        with contextlib.redirect_stdout(io.StringIO()):
            exec(compile(block[1], name, "exec"), namespace)
        for figure in map(pyplot.figure, pyplot.get_fignums()):
            image = io.BytesIO()
            figure.savefig(image, format="png", dpi=100)
            pyplot.close(figure)
            yield block.end(), image.getvalue()
