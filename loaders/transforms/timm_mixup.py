"""timm's way of mixing a batch, which is MixUp and CutMix in one, with smoothed labels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch

from loaders.errors import LoaderError, check_flag
from loaders.transforms.batchwise import Batchwise, smoothed

_MAX_ALPHA = 1e6


class Mixes(NamedTuple):
    """What images take from their partners. Each array has a row per image, or one for all."""

    boxes: np.ndarray
    """The top, bottom, left and right of the part that changes."""
    pixel_shares: np.ndarray
    """The partner's share of that part."""
    label_shares: np.ndarray


@dataclass(frozen=True)
class TimmMixup(Batchwise):
    """Mixes the first sample with the last, the second with the last but one, and so on.

    The arguments are those of timm's Mixup. With probability `prob`, it blends or pastes, and
    `switch_prob` is the chance of pasting if both alphas are above 0. `mode` is what shares one
    draw: the "batch", a "pair", or an "elem". The middle sample of an odd batch stays unmixed.
    """

    mixup_alpha: float = 1.0
    cutmix_alpha: float = 0.0
    _: KW_ONLY
    cutmix_minmax: Sequence[float] | None = None
    """The range of a pasted box's sides, as shares of the image's. It replaces `cutmix_alpha`."""
    prob: float = 1.0
    switch_prob: float = 0.5
    mode: str = "batch"
    correct_lam: bool = True
    """Whether the labels go by the area of a box after the image's edge has cut it."""
    label_smoothing: float = 0.1
    num_classes: int | None = None
    multi_label: bool = False
    """Whether each value of a label is a yes or no of its own, and so is smoothed towards 0.5."""
    mixup_enabled: bool = True

    is_random = True
    moves_pixels = True
    _original: ClassVar[Any] = None

    def __post_init__(self) -> None:
        for name in ("mixup_alpha", "cutmix_alpha"):
            self._check_float(name, 0, _MAX_ALPHA)
        for name in ("prob", "switch_prob", "label_smoothing"):
            self._check_float(name, 0, 1)
        for name in ("correct_lam", "multi_label", "mixup_enabled"):
            check_flag(self._label(name), getattr(self, name))
        self._check_choice("mode", ("batch", "pair", "elem"))
        self._check_classes()
        if self.cutmix_minmax is not None:
            self._check_range("cutmix_minmax", 0)
            if self.cutmix_minmax[1] > 1:
                raise LoaderError(f"{self._label('cutmix_minmax')} must not go above 1.")
            self._set(cutmix_alpha=1.0)
        if not (self.mixup_alpha or self.cutmix_alpha):
            raise LoaderError("TimmMixup needs a mixup_alpha or a cutmix_alpha above 0.")

    def switched_by(self, original: Any) -> Self:
        """Has it read `mixup_enabled` from timm's object for each batch, since scripts set that."""
        self._set(_original=original)
        return self

    def apply(
        self, images: Any, labels: torch.Tensor, classes: int | None, rng: np.random.Generator
    ) -> tuple[Any, torch.Tensor]:
        if images.ndim < 3:
            raise LoaderError(f"TimmMixup needs images, not a batch of {tuple(images.shape)}.")
        rows = self._as_rows(labels, classes)
        rows = smoothed(rows, self.label_smoothing, 2 if self.multi_label else None)
        if not (self._original or self).mixup_enabled:
            return images, rows
        height, width = images.shape[-2:]
        mixes = self._draw_for_batch(len(images), height, width, rng)
        (mix_in_pairs if images.device.type == "cpu" else mix_at_once)(images, mixes)
        if len(mixes.label_shares) == 1:
            return images, rows.lerp(rows.flip(0), float(mixes.label_shares[0]))
        return images, rows.lerp(rows.flip(0), _per_sample(mixes.label_shares, rows))

    def _draw_for_batch(
        self, samples: int, height: int, width: int, rng: np.random.Generator
    ) -> Mixes:
        positions = np.arange(1 if self.mode == "batch" else samples)
        mixes = self._draw(len(positions), height, width, rng)
        if self.mode == "pair":
            return Mixes(*(part[np.minimum(positions, positions[::-1])] for part in mixes))
        return mixes

    def _draw(self, count: int, height: int, width: int, rng: np.random.Generator) -> Mixes:
        has_both = self.mixup_alpha and self.cutmix_alpha
        pastes = rng.random(count) < (self.switch_prob if has_both else bool(self.cutmix_alpha))
        alphas = np.where(pastes, self.cutmix_alpha, self.mixup_alpha)
        shares = rng.beta(alphas, alphas)
        is_mixed = rng.random(count) < self.prob
        top, bottom = self._draw_spans(shares, height, rng)
        left, right = self._draw_spans(shares, width, rng)
        boxes = np.where(pastes, [top, bottom, left, right], [[0], [height], [0], [width]]).T
        goes_by_area = pastes & (self.correct_lam or self.cutmix_minmax is not None)
        areas = (bottom - top) * (right - left) / (height * width)
        return Mixes(
            boxes,
            pixel_shares=np.where(pastes, 1, shares) * is_mixed,
            label_shares=np.where(goes_by_area, areas, shares) * is_mixed,
        )

    def _draw_spans(
        self, shares: np.ndarray, side: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where the boxes start and end along one axis."""
        if self.cutmix_minmax is not None:
            shortest, limit = (int(side * share) for share in self.cutmix_minmax)
            lengths = rng.integers(shortest, max(limit, shortest + 1), len(shares))
            starts = rng.integers(side - lengths + 1)
        else:
            lengths = (side * np.sqrt(shares)).astype(int)
            starts = rng.integers(side, size=len(shares)) - lengths // 2
        return starts.clip(0, side), (starts + lengths).clip(0, side)


def mix_in_pairs(images: torch.Tensor, mixes: Mixes) -> None:
    """Mixes a batch in place, a pair at a time. On a CPU that saves a copy of the batch."""
    whole = [0, images.shape[-2], 0, images.shape[-1]]
    boxes = [None if box == whole else box for box in mixes.boxes.tolist()]
    shares = mixes.pixel_shares.tolist()
    if len(shares) == 1:  # One view of the batch costs less than one of each image.
        images = _part(images, boxes[0])
        boxes = [None] * len(images)
        shares *= len(images)
    samples = images.unbind()
    for first in range(len(samples) // 2):
        last = -1 - first
        if shares[last]:
            kept = _part(samples[first], boxes[last]).clone()
        if shares[first]:
            box = boxes[first]
            _blend(_part(samples[first], box), _part(samples[last], box), shares[first])
        if shares[last]:
            _blend(_part(samples[last], boxes[last]), kept, shares[last])


def mix_at_once(images: torch.Tensor, mixes: Mixes) -> None:
    """Mixes a batch in place, with the few large operations that suit a GPU."""
    if len(mixes.boxes) == 1:
        part = _part(images, mixes.boxes[0].tolist())
        _blend(part, part.flip(0), float(mixes.pixel_shares[0]))
        return
    numbers = np.column_stack([mixes.boxes, mixes.pixel_shares])
    top, bottom, left, right, shares = _per_sample(numbers, images).unbind(-1)
    y = torch.arange(images.shape[-2], device=images.device)[:, None]
    x = torch.arange(images.shape[-1], device=images.device)
    is_inside = ((top <= y) & (y < bottom)) & ((left <= x) & (x < right))
    _blend(images, images.flip(0), is_inside * shares)


def _per_sample(values: np.ndarray, batch: torch.Tensor) -> torch.Tensor:
    """Puts a value or a row for each sample on the batch's device, with axes to match its own."""
    shape = (len(values), *[1] * (batch.ndim - 1), *values.shape[1:])
    on_host = torch.from_numpy(values.astype(np.float32).reshape(shape))
    return on_host.to(batch.device, non_blocking=True)


def _part(images: torch.Tensor, box: Sequence[int] | None) -> torch.Tensor:
    """A view of a box, or of all for None. It holds the GIL for less time than slicing does."""
    if box is None:
        return images
    top, bottom, left, right = box
    strides = images.stride()
    offset = images.storage_offset() + top * strides[-2] + left * strides[-1]
    return images.as_strided((*images.shape[:-2], bottom - top, right - left), strides, offset)


def _blend(target: torch.Tensor, source: torch.Tensor, share: float | torch.Tensor) -> None:
    """Mixes a share of `source` into `target`."""
    if isinstance(share, float) and share == 1:
        target.copy_(source)
    elif isinstance(share, float) and target.is_floating_point():
        target.lerp_(source, share)
    else:
        mixed = target.float().lerp_(source.float(), share)
        target.copy_(mixed if target.is_floating_point() else mixed.round_())
