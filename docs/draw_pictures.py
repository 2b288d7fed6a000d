"""Redraws the pictures of `examples.md` by running its code: all of them, or the ones named."""

import contextlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).resolve().parent
LARGEST_SIZE = (1100, 700)
COLOURS = 128


def run(markdown: str, namespace: dict[str, object]) -> None:
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", markdown, re.DOTALL):
        if language == "python":
            exec(code, namespace)
        else:
            subprocess.run(["sh", "-ec", code], check=True)


def main(wanted: list[str]) -> None:
    introduction, *sections = (DOCS / "examples.md").read_text(encoding="utf-8").split("\n## ")
    examples = {
        name: section
        for section in sections
        for name in re.findall(r"\(pictures/(\w+)\.png\)", section)
    }
    if unknown := set(wanted) - set(examples):
        sys.exit(f"There is no picture {min(unknown)!r}. Choose from {', '.join(examples)}.")
    for name in wanted or examples:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            run(introduction + examples[name], {"__name__": "example"})
            picture = Image.open(f"{name}.png").convert("RGB")
        picture.thumbnail(LARGEST_SIZE, Image.Resampling.LANCZOS)
        picture = picture.quantize(COLOURS, Image.Quantize.FASTOCTREE)
        picture.save(DOCS / "pictures" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main(sys.argv[1:])
