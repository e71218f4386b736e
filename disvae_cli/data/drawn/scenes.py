"""One solid in a walled yard, ray traced, in the spirit of Shapes3D (Burgess and Kim, 2018).

Geometry and light do not depend on the hues, so each layout is traced once, into the share of every pixel that the
floor, the wall and the object light. An image is then a weighted sum of three colours.
"""

from functools import cache

import numpy as np

from disvae_cli.data.drawn.sprites import hue_wheel

SIDE = 64
HUES, SIZES, VIEWPOINTS = 10, 6, 8
SHAPES = ("cube", "cylinder", "sphere", "cone")
SAMPLES = 2  # along each side of a pixel
YARD, WALL_HEIGHT = 6.0, 3.6  # the walls stand at x, z = +-YARD, and y is up
CAMERA_DISTANCE, CAMERA_HEIGHT, PITCH, FOCAL_LENGTH = 5.2, 2.6, 0.26, 1.9
LIGHT = np.array([-0.48, 0.8, 0.36], np.float32)  # a unit vector towards the sun
SKY = np.array([200, 225, 245])

Vectors = np.ndarray  # 3 x rays, or 3 x 1


def draw_scenes(indices: np.ndarray, out: np.ndarray) -> None:
    colours = _colours()
    total, term = np.empty((2, SIDE, SIDE, 3), np.uint16)
    for image, (floor, wall, solid, size, shape, viewpoint) in zip(out, indices.tolist(), strict=True):
        floor_share, wall_share, solid_share, sky = _layers(size, shape, viewpoint)
        np.multiply(floor_share, colours[floor], out=total)
        total += np.multiply(wall_share, colours[wall], out=term)
        total += np.multiply(solid_share, colours[solid], out=term)
        total += sky
        total >>= 8
        image[:] = total


@cache
def _colours() -> list[np.ndarray]:
    return [np.tile(colour, (SIDE, SIDE, 1)) for colour in hue_wheel(HUES, saturation=0.9)]


@cache
def _layers(size: int, shape: int, viewpoint: int) -> tuple[np.ndarray, ...]:
    """The floor's, wall's and object's light in 256ths, and the sky's colour times 256. Each SIDE x SIDE x 3."""
    radius = 0.75 + 0.12 * size
    eye, rays, ground, floor, wall, sky = _yard(viewpoint)
    seen, normal = _hit(SHAPES[shape], radius, eye, rays)
    shadowed, _ = _hit(SHAPES[shape], radius, ground, LIGHT[:, None])
    solid = 0.4 + 0.6 * np.sqrt(np.maximum((LIGHT[:, None] * normal).sum(0), 0))
    light = np.stack([floor * np.where(shadowed, 0.55, 1) * ~seen, wall * ~seen, np.where(seen, solid, 0), sky * ~seen])
    fine = light.reshape(4, SIDE * SAMPLES, SIDE * SAMPLES)
    pixels = sum(fine[:, row::SAMPLES, column::SAMPLES] for row in range(SAMPLES) for column in range(SAMPLES))
    shares = np.repeat(np.asarray(pixels * (256 / SAMPLES**2), np.uint16)[..., None], 3, axis=3)
    shares[3] *= SKY.astype(np.uint16)
    return tuple(shares)


@cache
def _yard(viewpoint: int) -> tuple[np.ndarray, ...]:
    """The eye, its rays, where they end in the empty yard, and the light of the floor, wall and sky there."""
    turn = np.radians(-35 + 70 * viewpoint / (VIEWPOINTS - 1))
    back, right = np.array([np.sin(turn), 0, np.cos(turn)]), np.array([np.cos(turn), 0, -np.sin(turn)])
    vertical = np.array([0, 1, 0])
    forward, up = -back * np.cos(PITCH) - vertical * np.sin(PITCH), vertical * np.cos(PITCH) - back * np.sin(PITCH)
    screen = (np.arange(SIDE * SAMPLES) + 0.5) / (SIDE * SAMPLES / 2) - 1
    across, down = (axis.ravel() for axis in np.meshgrid(screen, screen))
    rays = FOCAL_LENGTH * forward[:, None] + right[:, None] * across - up[:, None] * down
    eye = (CAMERA_DISTANCE * back + CAMERA_HEIGHT * vertical)[:, None]

    to_side, to_end = (np.copysign(YARD, rays[::2]) - eye[::2]) / rays[::2]
    to_wall, to_floor = np.minimum(to_side, to_end), np.where(rays[1] < 0, -CAMERA_HEIGHT / rays[1], np.inf)
    ends = eye + rays * np.minimum(to_wall, to_floor)
    floor, sky = to_floor < to_wall, ends[1] > WALL_HEIGHT
    wall = ~floor * ~sky * np.where(to_side < to_end, 0.45, 0.68)
    return tuple(part.astype(np.float32) for part in (eye, rays, ends, floor * 0.88, wall, sky))


def _hit(shape: str, radius: float, start: Vectors, ray: Vectors) -> tuple[np.ndarray, Vectors]:
    """Which rays meet a solid that stands on the origin and is 2 * radius high, and its normal where they do."""
    start, ray = np.broadcast_arrays((start - np.array([[0], [radius], [0]], np.float32)) / radius, ray)
    half = np.array([[0.85], [0.85], [0.85]] if shape == "cube" else [[9], [1], [9]], np.float32)
    if shape == "cube":
        start = start + np.array([[0], [0.15], [0]], np.float32)  # smaller than the others, and still on the floor
    with np.errstate(divide="ignore", invalid="ignore"):
        near, far = (-np.copysign(half, ray) - start) / ray, (np.copysign(half, ray) - start) / ray
        enter, leave = near.max(0), far.min(0)
        normal = -np.sign(ray) * (near == enter)
        if shape != "cube":
            # Inside means x^2 + z^2 + bend y^2 + 2 slope y + offset <= 0.
            bend, slope, offset = {"cylinder": (0, 0, -0.7), "sphere": (1, 0, -1), "cone": (-0.25, 0.25, -0.25)}[shape]
            weight = np.array([[1], [bend], [1]], np.float32)
            a = (weight * ray * ray).sum(0)
            b = (weight * start * ray).sum(0) + slope * ray[1]
            c = (weight * start * start).sum(0) + 2 * slope * start[1] + offset
            root = np.sqrt(b * b - a * c)  # NaN for a miss, which fails every comparison below
            first, last = (-b - root) / a, (-b + root) / a
            gradient = weight * (start + first * ray)
            gradient[1] += slope
            normal = np.where(first > enter, gradient / np.sqrt((gradient * gradient).sum(0)), normal)
            enter, leave = np.maximum(enter, first), np.minimum(leave, last)
    return (enter < leave) & (leave > 0), normal
