"""The charts of the docs, as SVG."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

_LABELS, _BAR, _ROW = 150, 420, 30
_LEFT, _TOP, _WIDE, _HIGH = 80, 50, 400, 240
_OURS, _OTHERS = "#2563eb", "#94a3b8"


def draw_shares(file: Path, title: str, shares: Mapping[str, float]) -> None:
    rows = []
    for number, (name, share) in enumerate(shares.items(), 1):
        top, colour = 14 + number * _ROW, _colour(name)
        rows += [
            f'<text x="{_LABELS - 10}" y="{top + 15}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LABELS}" y="{top}" width="{share * _BAR:.0f}" height="21" rx="3" fill="{colour}"/>',
            f'<text x="{_LABELS + share * _BAR + 8:.0f}" y="{top + 15}">{share:.3f}</text>',
        ]
    _write(file, title, _LABELS, (_LABELS + _BAR + 20, (len(shares) + 1) * _ROW + 24), rows)


def draw_latencies(file: Path, title: str, lines: Mapping[str, Mapping[int, float]]) -> None:
    """Seconds by size, with both axes logarithmic."""
    sizes = sorted({size for line in lines.values() for size in line})
    powers = [math.log10(1000 * seconds) for line in lines.values() for seconds in line.values()]
    low, high = math.floor(min(powers)), math.ceil(max(powers))

    def x(size: int) -> int:
        return round(_LEFT + _WIDE * math.log(size / sizes[0]) / math.log(sizes[-1] / sizes[0]))

    def y(milliseconds: float) -> int:
        return round(_TOP + _HIGH * (high - math.log10(milliseconds)) / (high - low))

    parts = [f'<text x="{x(n)}" y="{_TOP + _HIGH + 24}" text-anchor="middle">{n:,}</text>' for n in sizes]
    for mark in (10**power for power in range(low, high + 1)):
        parts += [
            f'<path d="M{_LEFT} {y(mark)}h{_WIDE}" stroke="#e2e8f0"/>',
            f'<text x="{_LEFT - 10}" y="{y(mark) + 5}" text-anchor="end">{mark:,} ms</text>',
        ]
    for name, line in lines.items():
        points, colour = [(x(size), y(1000 * line[size])) for size in sizes], _colour(name)
        path, dashes = " ".join(f"{left},{top}" for left, top in points), "6 4" if "p95" in name else "none"
        parts += [
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2.5"'
            f' stroke-dasharray="{dashes}"/>',
            *(f'<circle cx="{left}" cy="{top}" r="4" fill="{colour}"/>' for left, top in points),
            f'<text x="{_LEFT + _WIDE + 12}" y="{points[-1][1] + 5}">{escape(name)}</text>',
        ]
    _write(file, title, _LEFT, (_LEFT + _WIDE + 180, _TOP + _HIGH + 40), parts)


def _colour(name: str) -> str:
    return _OURS if name.startswith("Memex") else _OTHERS


def _write(file: Path, title: str, indent: int, extent: tuple[int, int], parts: Sequence[str]) -> None:
    size = f'width="{extent[0]}" height="{extent[1]}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">',
        f'<rect {size} rx="6" fill="#fff"/>',
        f'<text x="{indent}" y="28" font-weight="bold">{escape(title)}</text>',
        *parts,
        "</svg>\n",
    ]
    file.write_text("\n".join(lines), "utf-8")
