"""Measures an object's pose, so that the networks see and draw the object alone.

Its place and size come from its contrast with the background. Its angle, and whether it is mirrored, are whatever best
matches the decoder's picture to it, which a Fourier transform over rings finds with no local minima. The encoder is
shown a randomly turned copy in training, and afterwards averaged over turns.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

RINGS, ANGLES = 20, 96
TURNS = 8  # over which codes are averaged. With 8, a quarter turn of the input changes nothing.
CENTRING_ROUNDS, WINDOW = 4, 2.5  # the window is this many times the object's radius of gyration
USUAL_RADIUS = 0.36  # that of gyration, as a share of half the picture, to which `scale` brings every object
MATCH_STEPS = 4 * ANGLES  # the angles that are tried
TIE = 1e-5  # matches that differ by less than this share are equal but for rounding


def _constant(like: Tensor, *values: float) -> Tensor:
    """Made on the device, since a CUDA graph cannot hold a copy from the host."""
    return torch.stack([like.new_full((), value) for value in values])


def _warped(planes: Tensor, matrix: Tensor, offset: Tensor, ground: Tensor) -> Tensor:
    """Each output point p, in units of half the shorter side, shows the input at matrix @ p + offset."""
    aspect = _constant(planes, *planes.shape[:1:-1]) / min(planes.shape[2:])
    theta = torch.cat([matrix * aspect, offset[..., None]], -1) / aspect[:, None]
    grid = functional.affine_grid(theta, list(planes.shape), align_corners=False)
    return functional.grid_sample(planes - ground, grid, align_corners=False) + ground


def _matrix(angle: Tensor, mirrored: Tensor, size: Tensor) -> Tensor:
    """From the object's own frame to the picture's: mirror left and right, enlarge, and turn anticlockwise."""
    cos, sin, sign = angle.cos() * size, angle.sin() * size, 1 - 2 * mirrored
    return torch.stack([cos * sign, sin, -sin * sign, cos], -1).unflatten(-1, (2, 2))


def _ground(planes: Tensor) -> Tensor:
    rim = torch.cat([planes[..., 0], planes[..., -1], planes[..., 0, :], planes[..., -1, :]], 2)
    return rim.median(2).values[..., None, None]


def _first_best(agreement: Tensor) -> Tensor:
    """A symmetric object matches equally well in several poses. Take the first, or rounding would choose."""
    is_peak = (agreement >= agreement.roll(1, 2)) & (agreement >= agreement.roll(-1, 2))
    top = agreement.amax((1, 2), keepdim=True)
    is_best = is_peak & (agreement >= top - TIE * top.abs())
    return is_best.flatten(1).byte().argmax(1)


class Pose(nn.Module):
    """Pictures are N x H x W x C in [0, 1]. A frame is N x 3: an object's centre, and its size over the usual one."""

    def __init__(self, kinds: Sequence[str], shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shifts, self.scales, self.turns, self.flips = (
            kind in kinds for kind in ("shift", "scale", "rotation", "flip")
        )
        self.unit = min(shape[:2]) / 2

    @torch.no_grad()
    def frame(self, pictures: Tensor) -> Tensor:
        planes = pictures.movedim(3, 1)
        frame = _constant(planes, 0, 0, 1).repeat(len(planes), 1)
        if not (self.shifts or self.scales):
            return frame
        # Blurring, and a threshold above the background's own noise, leave the object.
        contrast = functional.avg_pool2d(planes - _ground(planes), 3, 1, 1).abs().amax(1)
        rim = torch.cat([contrast[:, 1], contrast[:, -2], contrast[:, :, 1], contrast[:, :, -2]], 1)
        floor = (4 * rim.median(1).values).minimum(0.6 * contrast.amax((1, 2)))
        mass = (contrast - floor[:, None, None]).clamp(min=0) + 1e-9
        down, across = (
            (torch.arange(side, device=mass.device) + 0.5 - side / 2) / self.unit for side in mass.shape[1:]
        )
        weights = mass * functional.avg_pool2d(mass[:, None], 7, 1, 3)[:, 0]  # first, wherever most of it is together
        for _ in range(CENTRING_ROUNDS):
            weights = weights / weights.sum((1, 2), keepdim=True)
            x, y = weights.sum(1) @ across, weights.sum(2) @ down
            squares = (across - x[:, None]).square()[:, None] + (down - y[:, None]).square()[:, :, None]
            variance = (weights * squares).sum((1, 2)) + 1e-4
            weights = mass * (squares < WINDOW**2 * variance[:, None, None]) + 1e-12
        measured = torch.stack([x, y, variance.sqrt() / USUAL_RADIUS], 1)
        return torch.where(_constant(planes, self.shifts, self.shifts, self.scales) > 0, measured, frame)

    def upright(self, pictures: Tensor, frame: Tensor, angle: Tensor, mirrored: Tensor) -> Tensor:
        """In the object's own frame."""
        planes = pictures.movedim(3, 1)
        return _warped(planes, _matrix(angle, mirrored, frame[:, 2]), frame[:, :2], _ground(planes)).movedim(1, 3)

    def views(self, pictures: Tensor, frame: Tensor) -> list[Tensor]:
        """What the encoder is shown: one random view in training, and otherwise all those to average over."""
        zero = torch.zeros_like(frame[:, 0])
        if self.training:
            angle = torch.rand_like(zero) * (2 * math.pi * self.turns)
            mirrored = (torch.rand_like(zero) < 0.5) * float(self.flips)
            return [self.upright(pictures, frame, angle, mirrored)]
        turns, signs = range(TURNS if self.turns else 1), range(1 + self.flips)
        return [
            self.upright(pictures, frame, zero + 2 * math.pi * turn / TURNS, zero + sign)
            for turn in turns
            for sign in signs
        ]

    @torch.no_grad()
    def match(self, drawn: Tensor, pictures: Tensor, frame: Tensor) -> tuple[Tensor, Tensor]:
        """The angle and the mirroring that best take each drawn object to the one in its picture."""
        radii = (torch.arange(RINGS, device=frame.device) + 0.5) / RINGS
        angles = torch.arange(ANGLES, device=frame.device) * (2 * math.pi / ANGLES)
        points = radii[:, None, None] * torch.stack([-angles.sin(), -angles.cos()], -1)  # anticlockwise, from the top

        def spectrum(pixels: Tensor, grid: Tensor) -> Tensor:
            planes = pixels.movedim(3, 1)
            grid = grid * (2 * self.unit / _constant(planes, *planes.shape[:1:-1]))
            return torch.fft.rfft(functional.grid_sample(planes - _ground(planes), grid, align_corners=False))

        own = spectrum(drawn, points.expand(len(drawn), -1, -1, -1)) * radii[:, None]
        seen = spectrum(pictures, points * frame[:, 2, None, None, None] + frame[:, None, None, :2])
        versions = [own.conj(), own] if self.flips else [own.conj()]  # as drawn, and mirrored
        products = torch.stack([(seen * version).sum((1, 2)) for version in versions], 1)
        agreement = torch.fft.irfft(products, MATCH_STEPS)  # N x versions x angles
        if not self.turns:
            agreement = agreement[..., :1]
        # In training any of several equal matches serves, since each gives the same upright picture.
        best = agreement.flatten(1).argmax(1) if self.training else _first_best(agreement)
        step, mirrored = best % agreement.shape[2], best // agreement.shape[2]
        return step * (2 * math.pi / MATCH_STEPS), mirrored.to(drawn.dtype)

    def code(self, frame: Tensor, angle: Tensor, mirrored: Tensor) -> Tensor:
        """Degrees, pixels right of and below the middle, the radius of gyration in pixels, and 0 or 1."""
        degrees = (angle.rad2deg() + 180) % 360 - 180
        parts = [degrees, *(frame * self.unit * _constant(frame, 1, 1, USUAL_RADIUS)).T, mirrored]
        return torch.stack([part for part, is_used in zip(parts, self._used(), strict=True) if is_used], 1)

    def measured(self, code: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The reverse of `code`."""
        given, usual = iter(code.T), (0, 0, 0, USUAL_RADIUS * self.unit, 0)
        degrees, x, y, radius, flip = (
            next(given) if is_used else torch.full_like(code[:, 0], value)
            for is_used, value in zip(self._used(), usual, strict=True)
        )
        frame = torch.stack([x, y, (radius / USUAL_RADIUS).clamp(min=1e-2)], 1) / self.unit
        return frame, degrees.deg2rad(), (flip > 0.5).to(code.dtype)

    def placed(self, drawn: Tensor, code: Tensor) -> Tensor:
        """The reverse of `upright`, by a pose's code."""
        (frame, angle, mirrored), planes = self.measured(code), drawn.movedim(3, 1)
        inverse = _matrix(angle, mirrored, 1 / frame[:, 2]).mT
        return _warped(planes, inverse, -(inverse @ frame[:, :2, None])[..., 0], _ground(planes)).movedim(1, 3)

    def _used(self) -> tuple[bool, ...]:
        return self.turns, self.shifts, self.shifts, self.scales, self.flips
