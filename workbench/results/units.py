"""Figures as people read them."""

import math


def bytes_text(size_bytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size_bytes < 999.5:
            return f"{size_bytes:.3g} {unit}"
        size_bytes /= 1000
    return f"{size_bytes:,.1f} PB"


def number_text(value: float | None) -> str:
    """To three figures, which is more than a timing can bear."""
    if value is None or not math.isfinite(value):
        return "n/a"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def rate_text(images_per_s: float | None) -> str:
    return f"{number_text(images_per_s)} img/s"


def duration_text(seconds: float) -> str:
    for limit_s, unit_s, unit in (
        (1e-3, 1e-6, "µs"),
        (1, 1e-3, "ms"),
        (120, 1, "s"),
        (7200, 60, "min"),
    ):
        if seconds < limit_s:
            return f"{number_text(float(f'{seconds / unit_s:.2g}'))} {unit}" if seconds else "0 s"
    return f"{seconds / 3600:,.1f} h"


def psnr_text(psnr_db: float) -> str:
    if math.isnan(psnr_db):
        return "fidelity unknown"
    return "lossless" if psnr_db == math.inf else f"{psnr_db:.1f} dB"


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """With an escape for each byte of a file's name that is not UTF-8, which nothing can show."""
    return text.encode(errors="backslashreplace").decode()
