"""Batches of made-up tactile sensors, in torch: lamps, shadows, paint, markers and cameras, all at random."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from objslam.lab.simulation.random_presses import (
    blotches,
    blurred,
    chance,
    log_uniform,
    normal,
    pixels,
    sampled,
    slopes_of,
    turned,
    uniform,
)

SHADOW_STEPS = (3, 6, 10, 15, 22, 32)


def _mixed(colours: Tensor, lights: Tensor) -> Tensor:
    return sum((colours[:, 3 * k : 3 * k + 3] * lights[:, k : k + 1] for k in (1, 2)), colours[:, :3] * lights[:, :1])


def _markers(count: int, size: tuple[int, ...], share: float) -> Tensor:
    """How much of the light dots on a crooked lattice take."""
    spacing, crooked = uniform(7, 27, count), blotches(count, 2, size, 40) * uniform(0, 1.5, count)
    x, y = turned(*pixels(size), uniform(0, 7, count) * chance(0.5, count))
    offsets = (torch.cat([x, y], 1) + crooked + uniform(0, 30, count, 2)) % spacing - spacing / 2
    uneven = blotches(count, 2, size, 6) * uniform(0, 0.25, count)
    radius = (spacing * uniform(0.09, 0.22, count)).clamp(min=1.1) * (1 + 0.6 * uneven[:, :1])
    dots = (3 * (radius - offsets.norm(dim=1, keepdim=True))).sigmoid()
    return (dots * uniform(0.4, 0.9, count) * (1 + uneven[:, 1:])).clamp(0, 0.95) * chance(share, count)


class Gels(NamedTuple):
    """Three lamps each. What is given for each lamp has three channels."""

    towards_x: Tensor  # the direction to the lamp
    towards_y: Tensor
    towards_z: Tensor
    beam: Tensor
    softness: Tensor  # a strip of lamps still lights what faces away from its middle
    gloss: Tensor
    shininess: Tensor
    shadow: Tensor
    fading: Tensor  # steep slopes show less than they should
    dying: Tensor  # the steepest lose their colour again
    glow: Tensor  # the share of light that scatters in the gel
    glow_reach: Tensor
    colours: Tensor  # three for each lamp
    rest_slopes: Tensor
    rest_light: Tensor
    base: Tensor  # the linear picture at rest
    by_depth: Tensor  # colours that come with depth, steepness and contact
    paint: Tensor  # it moves with the gel
    stray: Tensor  # light that the paint does not darken
    gamma: Tensor
    blur: Tensor
    noise: Tensor

    @classmethod
    def random(cls, count: int, size: tuple[int, ...], marked: float) -> "Gels":
        (x, y), thirds = pixels(size), torch.arange(3, device=pixels(size)[0].device).view(1, 3, 1, 1)
        # A third of a turn apart, or a quarter with one side dark, or two at one end as in a DIGIT.
        apart = torch.where(chance(0.5, count), 2.09, uniform(1.5, 2.65, count)) * normal(count).sign()
        azimuth = uniform(0, 7, count) + apart * thirds + 0.2 * normal(count, 3)
        distance = log_uniform(85, 300, count) * log_uniform(0.88, 1.15, count, 3)
        height = (distance * log_uniform(0.15, 0.9, count) * log_uniform(0.8, 1.25, count, 3)).expand(-1, -1, *size)
        way = torch.stack(torch.broadcast_tensors(distance * azimuth.cos() - x, distance * azimuth.sin() - y, height))
        length = way.norm(dim=0)
        uneven = blotches(count, 3, size, 90) + 0.15 * blotches(count, 3, size, 16)
        beam = (distance / length.clamp(min=50)) ** uniform(0, 2, count) * log_uniform(0.7, 1.4, count, 3)
        # Outside a lamp's cone the other two are left, and a tilt across their line hardly shows.
        aim = azimuth + 0.4 * normal(count, 3)
        astray = 1 - (way[0] * aim.cos() + way[1] * aim.sin()) / way[:2].norm(dim=0).clamp(min=1)
        cone = 0.05 + (-astray * log_uniform(1, 14, count) * chance(0.45, count)).exp()
        beam = beam * (uneven * uniform(0, 0.8, count) ** 2).exp() * cone / cone.mean((2, 3), keepdim=True)
        order = functional.one_hot(uniform(0, 1, count, 3).argsort(1)[..., 0, 0], 3).view(count, 9, 1, 1)
        colours = order + uniform(-0.4, 1, count, 9) * uniform(0, 0.35, count)
        bowl = -uniform(0, 1 / 220, count) * chance(0.6, count)
        zero = torch.zeros_like(bowl)
        gels = cls(
            towards_x=way[0] / length,
            towards_y=way[1] / length,
            towards_z=way[2] / length,
            beam=beam,
            softness=log_uniform(0.02, 0.35, count),
            gloss=log_uniform(0.05, 1.5, count) * chance(0.7, count),
            shininess=log_uniform(2, 14, count),
            shadow=uniform(0.2, 1, count) * chance(0.55, count),
            fading=log_uniform(0.4, 14, count) * chance(0.55, count),
            dying=log_uniform(0.1, 2.5, count) * chance(0.35, count),
            glow=uniform(0, 0.4, count) * chance(0.4, count),
            glow_reach=log_uniform(2, 12, count),
            colours=colours,
            rest_slopes=torch.cat(torch.broadcast_tensors(-bowl * x, -bowl * y), 1),
            **dict.fromkeys(("rest_light", "base", "by_depth", "paint", "stray"), zero),
            gamma=uniform(0.55, 1.1, count),
            blur=log_uniform(0.3, 1.0, count),
            noise=log_uniform(0.3, 1.6, count),
        )
        return gels._exposed(size, marked)

    def _exposed(self, size: tuple[int, ...], marked: float) -> "Gels":
        count, light = len(self.beam), self._lit(self.rest_slopes)
        lit = _mixed(self.colours, light).clamp(min=0.02)
        usual = lit.mean((1, 2, 3), keepdim=True)
        # Some light is the lamps' own, and some has been round the housing and says nothing of them.
        scattered = (
            (blotches(count, 3, size, 110) + 0.2 * blotches(count, 3, size, 30)) * uniform(0, 0.5, count)
        ).exp()
        own = torch.where(chance(0.35, count), uniform(0, 0.5, count), 1)
        base = own * lit + (1 - own + log_uniform(0.2, 3, count)) * usual * scattered
        x, y = pixels(size)
        vignette = (-(x * x + y * y) * uniform(0, 1, count) ** 2 * 1.3e-4).exp()
        level = (uniform(65, 175, count) * log_uniform(0.8, 1.25, count, 3) / 255).clamp(max=0.8) ** (1 / self.gamma)
        exposure = vignette * level / (vignette * base).mean((2, 3), keepdim=True)
        grain = blotches(count, 1, size, 1.5) * uniform(0, 1, count) + blotches(count, 1, size, 4) * uniform(
            0, 1, count
        )
        specks = (blotches(count, 1, size, 2.5) - 2.9).relu() * normal(count) * chance(0.4, count)
        grain = grain * log_uniform(0.003, 0.04, count) * chance(0.8, count) + specks.clamp(-0.6, 1)
        paint = (1 + grain) * (1 - _markers(count, size, marked) * uniform(0.9, 1.05, count, 3))
        by_depth = (normal(count, 3).repeat_interleave(3, 1) + 0.5 * normal(count, 9)) * uniform(0, 1, count) ** 2
        return self._replace(
            rest_light=light,
            base=base * exposure,
            colours=self.colours * (1 + self.fading) ** 0.3 * exposure.repeat(1, 3, 1, 1),
            by_depth=by_depth,
            paint=paint,
            stray=blotches(count, 3, size, 2) * log_uniform(5e-4, 6e-3, count),
        )

    def _lit(self, slopes: Tensor) -> Tensor:
        """By each lamp. The camera is behind the gel, so a press is a mound to it."""
        up = (1 + slopes.square().sum(1, keepdim=True)).rsqrt()
        facing = (self.towards_z - slopes[:, :1] * self.towards_x - slopes[:, 1:] * self.towards_y) * up
        lit = (facing + (facing * facing + self.softness**2).sqrt()) / 2
        mirrored = ((facing + up) * (2 + 2 * self.towards_z).rsqrt()).clamp(1e-3, 1) ** self.shininess
        return self.beam * lit * (1 + self.gloss * mirrored)

    def _unshaded(self, depth: Tensor) -> Tensor:
        count, small = len(depth), functional.avg_pool2d(depth, 2)
        x, y = pixels(tuple(small.shape[2:]))
        dx, dy, dz = (each[..., ::2, ::2].flatten(0, 1)[:, None] for each in self[:3])
        small, hidden = small.repeat_interleave(3, 0), torch.zeros_like(dx)
        for step in SHADOW_STEPS:
            ahead = sampled(small, x + step / 2 * dx, y + step / 2 * dy, "bilinear")
            hidden = hidden.maximum((ahead - small) / step - 0.6 * dz)
        hidden = functional.interpolate(hidden.view(count, 3, *hidden.shape[2:]), scale_factor=2, mode="bilinear")
        return 1 - self.shadow * (hidden / (0.04 + 0.5 * self.softness)).tanh()

    def photograph(self, depth: Tensor, contact: Tensor, moved: Tensor) -> Tensor:
        """In grey levels, before noise. `moved` is how far the gel has gone sideways."""
        slopes, (x, y) = slopes_of(depth), pixels(tuple(depth.shape[2:]))
        steepness = slopes.square().sum(1, keepdim=True)
        light = (
            self._lit(slopes * (1 + self.fading * steepness).rsqrt() + self.rest_slopes) * self._unshaded(depth)
            - self.rest_light
        )
        light = light / (1 + self.dying * steepness**2)
        light = light.lerp(blurred(light, self.glow_reach), self.glow)
        cues = torch.cat([0.006 * depth, 0.25 * steepness.tanh(), 0.015 * contact], 1)
        linear = self.base * (1 + _mixed(self.by_depth, cues)) + _mixed(self.colours, light)
        return self._seen(linear * sampled(self.paint, x - moved[:, :1], y - moved[:, 1:]))

    def untouched(self) -> Tensor:
        return self._seen(self.base * self.paint)

    def _seen(self, linear: Tensor) -> Tensor:
        return blurred(255 * (linear + self.stray).clamp(min=2e-3) ** self.gamma, self.blur)

    def noisy(self, pictures: Tensor) -> Tensor:
        """With a camera's noise, which compression smears, and what is left of drift once it has been estimated."""
        count, size = len(pictures), tuple(pictures.shape[2:])
        smeared = blotches(count, 3, size, 4) * uniform(0, 0.7, count)
        drift = (0.008 * normal(count) + 0.003 * normal(count, 3)) * log_uniform(0.15, 1.8, count)
        return (pictures * (1 + drift) + self.noise * (torch.randn_like(pictures) + smeared)).clamp(0, 255)


def smudges(count: int, size: tuple[int, ...]) -> Tensor:
    """In grey levels: what has changed since the background was taken, and light that a press sends elsewhere."""
    x, y = turned(*pixels(size), uniform(0, 7, count))
    streaks = sampled(blotches(count, 3, size, 4), x / 8, y) * (blotches(count, 1, size, 50) - 0.3).relu()
    broad = blotches(count, 3, size, 90) * log_uniform(0.2, 2.5, count) * chance(0.6, count)
    return broad + streaks * log_uniform(0.5, 5, count) * chance(0.35, count)
