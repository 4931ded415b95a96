"""Draws the chart of docs/speed.md from what `scripts/bench --save FILE` wrote."""

import json
import sys
from html import escape
from pathlib import Path

PANELS = {
    "true": "A build of `true`",
    "Hugo, 200 posts": "Hugo on 200 posts, after an edit",
    "read_file": "Reading a file of 2 KB",
}
LABELS, BARS, ROW = 215, 400, 22


def draw(results):
    parts, y = [], 8
    for work, title in PANELS.items():
        rows = [row for row in results if row["work"] == work]
        longest = max(row["medianMs"] for row in rows)
        y += ROW
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{escape(title)}</text>')
        for row in rows:
            y += ROW
            width = max(2, BARS * row["medianMs"] / longest)
            color = "#0b7a75" if "fumehood" in row["name"].lower() else "#a8b0b8"
            time = f"{row['medianMs']:.{1 if row['medianMs'] < 20 else 0}f} ms"
            parts += [
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(row["name"])}</text>',
                f'<rect x="{LABELS}" y="{y - 13}" width="{width:.0f}" height="16" fill="{color}"/>',
                f'<text x="{LABELS + width + 6:.0f}" y="{y}">{time}</text>',
            ]
        y += ROW // 2
    size = f'width="{LABELS + BARS + 75}" height="{y + 8}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">\n'
        f'<rect {size} fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


if __name__ == "__main__":
    chart = draw(json.loads(Path(sys.argv[1]).read_text()))
    (Path(__file__).parents[1] / "docs/images/speed.svg").write_text(chart)
