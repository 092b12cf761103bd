"""Draws `docs/speed.svg` from the reading table in `docs/performance.md`."""

from pathlib import Path

from workloads import HEADLINE

DOCS = Path(__file__).parents[1] / "docs"
LEFT, TOP, ROW, WIDTH = 120, 44, 26, 440

ratios = {}
for line in (DOCS / "performance.md").read_text().splitlines():
    cells = [cell.strip() for cell in line.split("|")[1:]]
    if cells and cells[0] in HEADLINE and cells[0] not in ratios and len(cells) > 5:
        ratios[cells[0]] = float(cells[5].rstrip("x"))
scale, height = WIDTH / max(ratios.values()), TOP + ROW * len(ratios) + 10
parts = [
    f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 60}" height="{height}"',
    '  font-family="sans-serif" font-size="13">',
    '<rect width="100%" height="100%" fill="white"/>',
    '<text x="10" y="24" font-weight="bold">read_table with a spec, relative to the fastest peer (grey)</text>',
]
for row, (name, ratio) in enumerate(ratios.items()):
    y = TOP + ROW * row
    parts += [
        f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{name}</text>',
        f'<rect x="{LEFT}" y="{y}" width="{ratio * scale:.0f}" height="19" fill="#3d6fd8"/>',
        f'<rect x="{LEFT}" y="{y}" width="{scale:.0f}" height="19" fill="#b8bfcc"/>',
        f'<text x="{LEFT + ratio * scale + 6:.0f}" y="{y + 14}">{ratio}x</text>',
    ]
(DOCS / "speed.svg").write_text("\n".join([*parts, "</svg>\n"]))
