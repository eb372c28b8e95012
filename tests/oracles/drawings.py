"""What a drawn plot holds, read back from Matplotlib."""

from itertools import combinations

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.text import Text


def words(ax):
    """Every piece of text in the figure, once it is drawn."""
    ax.figure.draw_without_rendering()
    return {text.get_text() for text in ax.figure.findobj(Text)}


def labelled_points(ax):
    """Each scatter's points, by label."""
    scatters = [drawn for drawn in ax.collections if isinstance(drawn, PathCollection)]
    return {drawn.get_label(): np.asarray(drawn.get_offsets()) for drawn in scatters}


def labelled_lines(ax):
    """Each line's points, by label."""
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def overlapping(ax):
    """The pairs of upright labels inside the axes that touch."""
    ax.figure.draw_without_rendering()
    boxes = [(text.get_text(), Text.get_window_extent(text)) for text in ax.texts if not text.get_rotation()]
    return [(one, other) for (one, box), (other, next_box) in combinations(boxes, 2) if box.overlaps(next_box)]
