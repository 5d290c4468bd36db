"""The look of every figure, and figures as bytes.

A panel is a figure of its own, one journal column wide, so that the page can reflow panels on a
narrow screen. Margins are fixed, since a layout engine would draw everything twice.
"""

import io
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import cast

import numpy as np
from matplotlib import colormaps, style
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import MaxNLocator

from fnlhpc.report.skymaps import SkyImage, mollweide

# From the palette of Okabe and Ito, which the common kinds of colour blindness keep apart.
COLOURS = {"matched": "#0072B2", "smhw": "#D55E00", "hw": "#009E73"}
INK, GREY = "#1d232b", "#6b7480"
FNL, ESTIMATE = r"$f_\mathrm{NL}$", r"$\hat f_\mathrm{NL}$"

_COLUMN_INCH = 3.4
_SKY_COLOURS = colormaps["RdBu_r"].with_extremes(bad="#8d939b")
SKY_GRADIENT = [to_hex(_SKY_COLOURS(share)) for share in np.linspace(0, 1, 11)]

_STYLE = {
    "font.size": 9,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 0.9,
    "legend.borderaxespad": 0,
    "legend.borderpad": 0,
    "svg.hashsalt": "fnlhpc",
}


def house_style() -> AbstractContextManager[None]:
    """Return the context in which to draw and save, which shuts out the user's matplotlibrc."""
    return style.context(["default", _STYLE])


def panel(
    title: str,
    xlabel: str,
    ylabel: str,
    *,
    colour: str = INK,
    left_inch: float = 0.68,
    height_inch: float = 2.7,
) -> Axes:
    """Return the axes of a new figure, with room for a legend above them."""
    figure = Figure(figsize=(_COLUMN_INCH, height_inch))
    left, right, margin = left_inch / _COLUMN_INCH, 0.96, 0.45 / height_inch
    axes = figure.add_axes((left, margin, right - left, 1 - 2 * margin))
    figure.text(0.01, 1 - 0.1 * margin, title, va="top", weight="bold", color=colour)
    figure.text(0.01, 0.5, ylabel, rotation=90, va="center")
    figure.text((left + right) / 2, 0.15 * margin, xlabel, ha="center")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_label_coords(0, 0)  # the empty label would otherwise measure every tick
    axes.set_title("", y=1)  # as would the empty title
    axes.ticklabel_format(useOffset=False)
    return axes


def legend(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1.02, 1.02), ncols=4)


def as_svg(axes: Axes) -> bytes:
    return _save(axes, "svg", dict.fromkeys(["Creator", "Date", "Format", "Type"]))


def as_pdf(axes: Axes) -> bytes:
    return _save(axes, "pdf", {"CreationDate": None})


def as_jpeg(image: SkyImage) -> bytes:
    output = io.BytesIO()
    imsave(output, _coloured(image), format="jpeg", pil_kwargs={"quality": 80})
    return output.getvalue()


def map_sheet(rows: Sequence[Sequence[SkyImage]]) -> Axes:
    """Return one figure with these rows of maps, each row filling its width, and a colour bar."""
    title_height, bar_height = 0.05, 0.09
    height = sum(title_height + 0.48 / len(row) for row in rows) + bar_height
    axes = Figure(figsize=(7, 7 * height)).add_axes((0, 0, 1, 1), frameon=False)
    top = height
    for row in rows:
        width, top = 1 / len(row), top - title_height
        for column, image in enumerate(row):
            centre, half = (column + 0.5) * width, 0.48 * width
            extent = (centre - half, centre + half, top - half, top)
            axes.imshow(_coloured(image), extent=extent, interpolation="none")
            label = f"{image.title} (±{image.limit:g} {image.unit})"
            axes.text(centre, top + 0.008, label, ha="center", size=7 if len(row) > 1 else 9)
        top -= 0.48 * width
    axes.imshow([np.linspace(0, 1, 256)], cmap=_SKY_COLOURS, extent=(0.35, 0.65, 0.03, 0.05))
    for place, sign in ((0.33, "−"), (0.67, "+")):
        axes.text(place, 0.04, sign, ha="center", va="center")
    axes.set(xlim=(0, 1), ylim=(0, height), xticks=[], yticks=[])
    return axes


def _coloured(image: SkyImage) -> np.ndarray:
    rgb = _SKY_COLOURS((image.values / image.limit + 1) / 2, bytes=True)[..., :3].copy()
    rgb[~mollweide(image.values.shape[1])[0]] = 255
    return rgb


def _save(axes: Axes, kind: str, metadata: dict[str, None]) -> bytes:
    output = io.BytesIO()
    cast(Figure, axes.figure).savefig(output, format=kind, metadata=metadata)
    return output.getvalue()
