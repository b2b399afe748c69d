"""An artist for thousands of thin lines, which takes a tenth of the time of matplotlib's strokes.

This module imports matplotlib, so it is itself imported on first use.
"""

import itertools
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgb
from numpy.typing import NDArray
from PIL import Image, ImageDraw

_MAX_PIXEL_COORDINATE = 1e5  # bounds the time that a line far outside the axes takes


class RasterLines(Artist):
    """Translucent polylines that are one pixel wide, rasterised whenever the figure is drawn.

    Args:
        axes: The axes to which the artist adds itself. Their limits are not changed.
        points: The x and y of all lines, in data coordinates.
        offsets: Line k has the points from offsets[k] up to, but excluding, offsets[k + 1].
        colours: The red, green, blue and opacity of each line, from 0 to 1.
    """

    def __init__(
        self, axes: Axes, points: NDArray[Any], offsets: NDArray[Any], colours: NDArray[Any]
    ) -> None:
        super().__init__()
        self._parent, self.points, self.offsets, self._colours = axes, points, offsets, colours
        self._pixels: NDArray[Any] = np.empty(0)
        self._image: NDArray[Any] = np.empty(0)
        self.set(zorder=0.1, in_layout=False)
        axes.add_artist(self)

    def draw(self, renderer: RendererBase) -> None:
        """Draw the lines over the background colour of the axes."""
        axes, magnification = self._parent, renderer.get_image_magnification()
        width, height = np.ceil(magnification * np.array(axes.bbox.size)).astype(int).tolist()
        if not self.get_visible() or min(width, height) < 1:
            return
        pixels = magnification * (axes.transData.transform(self.points) - axes.bbox.min)
        # A saved figure is drawn twice, the first time for its layout.
        if self._image.shape[:2] != (height, width) or not np.array_equal(pixels, self._pixels):
            self._pixels, self._image = pixels, self._rasterize(pixels, width, height)
        context = renderer.new_gc()
        context.set_clip_rectangle(axes.bbox)
        # The first row of the image is drawn at the bottom.
        renderer.draw_image(context, *axes.bbox.min, self._image)
        context.restore()

    def _rasterize(self, pixels: NDArray[Any], width: int, height: int) -> NDArray[np.uint8]:
        pixels = np.nan_to_num(pixels).clip(-_MAX_PIXEL_COORDINATE, _MAX_PIXEL_COORDINATE)
        coordinates = pixels.astype(np.float32).ravel()
        background = tuple(round(255 * value) for value in to_rgb(self._parent.get_facecolor()))
        image = Image.new("RGB", (width, height), background)
        canvas = ImageDraw.Draw(image, "RGBA")
        # Pillow reads an integer as bytes of red, green, blue and opacity, from the lowest.
        colours = np.round(255 * self._colours).astype(np.uint8).view("<i4").ravel().tolist()
        ends = itertools.pairwise((2 * self.offsets).tolist())
        for (start, end), colour in zip(ends, colours, strict=True):
            canvas.line(coordinates[start:end].tolist(), colour)
        return np.array(image.convert("RGBA"))
