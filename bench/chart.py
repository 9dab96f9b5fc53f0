"""The results as an SVG of bar charts. It needs no plotting library, which GPU hosts may lack."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from xml.sax.saxutils import escape

from tables import heading, number
from workers import Json

PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH = 480, 160, 230
LINE, MARGIN = 22, 20
COLOURS = {"ours": "#1a7f5a", "stock": "#c8642c"}
OTHER_COLOUR = "#8c959f"


@dataclass(frozen=True)
class Panel:
    """One group of bars in the chart. It is a plain value."""

    title: str
    key: str
    rows: tuple[str, ...]


PANELS = (
    Panel(
        "Frames a second, 1 consumer (more is better)", "fps", ("single", "lossless", "host-route")
    ),
    Panel("Frames a second to each of {several} consumers", "fps", ("several",)),
    Panel(
        "Handoff p50 at 240 fps, µs (less is better)",
        "handoff_p50_us",
        ("floors", "single", "busy-poll", "host-route"),
    ),
    Panel("Handoff p99 at 240 fps, µs", "handoff_p99_us", ("floors", "single", "host-route")),
    Panel("CPU time a frame, both sides, µs", "cpu_us", ("floors", "single", "host-route")),
    Panel(
        "Write to verified read p50, µs", "write_read_p50_us", ("floors", "single", "host-route")
    ),
)
VARIANTS = ("lossless", "busy-poll")


def _bars(results: Json, panel: Panel) -> list[tuple[str, float]]:
    bars = [
        (f"{name} {row}" if row in VARIANTS else name, figures[panel.key])
        for row in panel.rows
        for name, figures in results["rows"].get(row, {}).items()
        if panel.key in figures
    ]
    order = {"bare": 0, "ours": 1, "stock": 2}
    return sorted(bars, key=lambda bar: order.get(bar[0].split()[0], len(order)))


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def _draw(title: str, bars: list[tuple[str, float]], left: int, top: int) -> Iterator[str]:
    yield _text(left, top + 14, title, 'font-weight="bold" font-size="14"')
    longest = max(value for _, value in bars) or 1
    for place, (name, value) in enumerate(bars, start=1):
        x, y = left + LABEL_WIDTH, top + 4 + place * LINE
        length = max(1.0, BAR_WIDTH * value / longest)
        colour = COLOURS.get(name.split()[0], OTHER_COLOUR)
        yield _text(x - 8, y + 12, name, 'text-anchor="end"')
        yield f'<rect x="{x}" y="{y}" width="{length:.1f}" height="16" fill="{colour}"/>'
        yield _text(x + length + 6, y + 12, number(value))


def as_svg(results: Json) -> str:
    panels = [(panel, bars) for panel in PANELS if (bars := _bars(results, panel))]
    shapes: list[str] = []
    top = MARGIN
    for first in range(0, len(panels), 2):
        pair = panels[first : first + 2]
        for column, (panel, bars) in enumerate(pair):
            title = panel.title.format(several=results["scale"]["several"])
            shapes += _draw(title, bars, MARGIN + column * PANEL_WIDTH, top)
        top += (2 + max(len(bars) for _, bars in pair)) * LINE
    shapes.append(_text(MARGIN, top + 4, heading(results), 'font-size="9.5" fill="#57606a"'))
    width, height = MARGIN + 2 * PANEL_WIDTH, top + MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
            f' width="{width}" font-family="sans-serif" font-size="12" fill="#1f2328">',
            f'<rect width="{width}" height="{height}" fill="#ffffff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
