"""Run the tutorials, and store their figures in docs/images with a palette, to keep them small."""

import contextlib
import re
import sys
import tempfile
from pathlib import Path

from PIL import Image

DOCS_DIRECTORY = Path(__file__).resolve().parents[1] / "docs"


def render_tutorial(page: Path) -> None:
    """Run the Python blocks of `page`, and store each PNG file that they write."""
    code = "".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        exec(compile(code, page, "exec"), {"__name__": "__main__"})
        for path in Path(directory).glob("*.png"):
            image = (
                Image.open(path)
                .convert("RGB")
                .quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
            )
            image.save(DOCS_DIRECTORY / "images" / path.name, optimize=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or DOCS_DIRECTORY.glob("tutorial-*.md"):
        render_tutorial(Path(name).resolve())
