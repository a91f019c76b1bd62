"""A surface of colour and height, painted in millimetres and then lit."""

import cv2
import numpy as np

SUBPIXEL_BITS = 4


def rotation(degrees: float) -> np.ndarray:
    """Turns row vectors: `points @ rotation(degrees)`."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]])


def rectangle(x1: float, y1: float, x2: float, y2: float) -> np.ndarray:
    return np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], float)


def regular_polygon(centre: np.ndarray, radius: float, sides: int, turn: float = 0) -> np.ndarray:
    angles = np.radians(turn) + np.arange(sides) * 2 * np.pi / sides
    return centre + radius * np.stack([np.cos(angles), np.sin(angles)], 1)


def mottle(rng: np.random.Generator, side: int, cells: int) -> np.ndarray:
    """Smooth noise of about unit spread, with `cells` blotches across."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


class Canvas:
    """Track coordinates: x across the rail from its centre line, y along it."""

    def __init__(self, side: int, view_mm: float, degrees: float, centre: np.ndarray) -> None:
        self.side, self.centre = side, centre
        self.pixels_per_mm = side / view_mm
        self.turn = rotation(degrees)
        self.colour = np.zeros((side, side, 3), np.uint8)
        self.height = np.zeros((side, side), np.uint8)  # millimetres

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) @ self.turn * self.pixels_per_mm + self.side / 2

    def _fixed_point(self, points: np.ndarray) -> list[np.ndarray]:
        return [np.round((self.to_pixels(points) - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)]

    def fill(self, outline: np.ndarray, colour: np.ndarray, height: float) -> None:
        points = self._fixed_point(outline)
        cv2.fillPoly(self.colour, points, colour.tolist(), cv2.LINE_AA, SUBPIXEL_BITS)
        cv2.fillPoly(self.height, points, (height,), cv2.LINE_AA, SUBPIXEL_BITS)

    def bar(self, path: np.ndarray, diameter: float, colour: np.ndarray, height: float) -> None:
        """A round bar: narrower strokes lie higher, and catch more light."""
        points = self._fixed_point(path)
        for share, shine in ((1.0, 0.8), (0.65, 1.0), (0.25, 1.25)):
            width = max(1, round(diameter * share * self.pixels_per_mm) - 1)
            top = height + diameter / 2 * np.sqrt(1 - share**2)
            for layer, value in ((self.colour, (colour * shine).tolist()), (self.height, (top,))):
                cv2.polylines(layer, points, False, value, width, cv2.LINE_AA, SUBPIXEL_BITS)

    def illumination(self, sun_degrees: float, sunshine: float) -> np.ndarray:
        """Light at each pixel, about 1 on open flat ground: slopes, hollows and cast shadows."""
        height = cv2.GaussianBlur(self.height.astype(np.float32), (0, 0), 0.7)
        towards_sun = rotation(sun_degrees)[0].astype(np.float32)
        slope = sum(
            cv2.Sobel(height, cv2.CV_32F, *axis, scale=-self.pixels_per_mm / 8 * float(share))
            for axis, share in zip(((1, 0), (0, 1)), towards_sun, strict=True)
        )
        hollow = cv2.blur(height, (11, 11)) - height
        shadow = np.zeros_like(height)
        for distance in (6, 14, 26, 42):
            dx, dy = towards_sun * distance * self.pixels_per_mm
            shift = np.array([[1, 0, -dx], [0, 1, -dy]]).round()
            blocker = cv2.warpAffine(height, shift, height.shape, flags=cv2.INTER_NEAREST)
            shadow = np.maximum(shadow, blocker - height - 2 * distance)
        shadow = cv2.blur(np.clip(shadow / 10, 0, 1), (3, 3))
        direct = (1 + np.clip(slope * 0.7, -0.7, 0.6)) * (1 - shadow)
        return (1 - sunshine) * np.clip(1 - hollow / 45, 0.35, 1.15) + sunshine * direct
