"""What a reader would see wrong in a figure."""

from itertools import combinations

import numpy as np
from matplotlib.text import Text


def drawn_texts(figure):
    """Each text that is really drawn, with its box in pixels."""
    seen, draw = {}, Text.draw

    def record(text, renderer):
        if text.get_visible() and text.get_text().strip():
            seen[text] = Text.get_window_extent(text, renderer)
        return draw(text, renderer)

    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    Text.draw = record
    try:
        figure.draw_without_rendering()
    finally:
        Text.draw = draw
    return [(text.get_text(), box.padded(-1.5)) for text, box in seen.items() if not text.get_bbox_patch()]


def cut_points(ax):
    """Whether a marker lies across the edge of its axes, where it is cut or runs into the text beside them."""
    for line in ax.lines:
        if line.get_linestyle() == "None" and len(line.get_xydata()):
            centres = line.get_transform().transform(line.get_xydata())
            reach = np.minimum(centres - ax.bbox.min, ax.bbox.max - centres).min(axis=1)
            if (np.abs(reach) < line.get_markersize() / 2 * ax.figure.dpi / 72 - 1).any():
                return True
    return False


def flaws(figure):
    """Texts that overprint or leave the figure, cut markers, and legends that cover some of their axes."""
    texts, page = drawn_texts(figure), figure.bbox.padded(1)
    found = [f"{a!r} on {b!r}" for (a, one), (b, other) in combinations(texts, 2) if one.overlaps(other)]
    found += [f"{text!r} is cut" for text, box in texts if page.count_contains(box.corners()) < 4]
    found += ["points are cut" for ax in figure.axes if cut_points(ax)]
    legends = [ax for ax in figure.axes if ax.get_legend()]
    return found + ["legend" for ax in legends if ax.get_legend().get_window_extent().overlaps(ax.bbox)]
