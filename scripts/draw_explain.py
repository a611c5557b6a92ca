"""Draws docs/explain.svg from what `ringfold explain` prints for the digits example.

RINGFOLD_BIN=target/release/ringfold python scripts/draw_explain.py
"""

import os
import subprocess
from pathlib import Path
from xml.sax.saxutils import escape

ROOT = Path(__file__).resolve().parents[1]
COMMAND = "explain examples/digits/model.mlir --examples examples/digits/test.csv"
# The summary and the layers. The keys and the reasons follow them.
PARAGRAPHS = 2
# In pixels: a character's width, a line's height, and the margin.
WIDTH, HEIGHT, MARGIN = 7.8, 19, 16
INK, BRIGHT, FAINT, PAPER = "#d5dbe5", "#8ddb8c", "#8fb4f0", "#1c2430"

program = Path(os.environ.get("RINGFOLD_BIN", ROOT / "target/release/ringfold")).resolve()
printed = subprocess.check_output([program, *COMMAND.split()], cwd=ROOT, text=True)
shown = "\n\n".join(printed.split("\n\n")[:PARAGRAPHS])
lines = [f"$ ringfold {COMMAND}", *shown.splitlines(), "..."]

width, height = 2 * MARGIN + WIDTH * max(map(len, lines)), 2 * MARGIN + HEIGHT * len(lines)
size = f'viewBox="0 0 {width:.0f} {height}" width="{width:.0f}"'
font = 'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13"'
svg = [
    f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>',
    f'<rect width="100%" height="100%" rx="8" fill="{PAPER}"/>',
]
for index, line in enumerate(lines):
    colour = {"$": BRIGHT, "#": FAINT}.get(line[:1], INK)
    place = f'x="{MARGIN}" y="{MARGIN + HEIGHT * index + 14}"'
    # Viewers join plain spaces.
    text = escape(line).replace(" ", "\N{NO-BREAK SPACE}")
    svg += [f'<text {place} fill="{colour}">{text}</text>'] if line else []
(ROOT / "docs/explain.svg").write_text("\n".join([*svg, "</svg>\n"]), encoding="utf-8")
