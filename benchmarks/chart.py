"""Shares from 0 to 1 as a bar chart."""

from collections.abc import Mapping
from html import escape
from pathlib import Path

_LABELS, _BAR, _ROW = 150, 420, 30


def draw(file: Path, title: str, shares: Mapping[str, float]) -> None:
    rows = []
    for number, (name, share) in enumerate(shares.items(), 1):
        top, colour = 14 + number * _ROW, "#2563eb" if name.startswith("Memex") else "#94a3b8"
        rows += [
            f'<text x="{_LABELS - 10}" y="{top + 15}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LABELS}" y="{top}" width="{share * _BAR:.0f}" height="21" rx="3" fill="{colour}"/>',
            f'<text x="{_LABELS + share * _BAR + 8:.0f}" y="{top + 15}">{share:.3f}</text>',
        ]
    size = f'width="{_LABELS + _BAR + 20}" height="{(len(shares) + 1) * _ROW + 24}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">',
        f'<rect {size} rx="6" fill="#fff"/>',
        f'<text x="{_LABELS}" y="28" font-weight="bold">{escape(title)}</text>',
        *rows,
        "</svg>\n",
    ]
    file.write_text("\n".join(lines), "utf-8")
