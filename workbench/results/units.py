"""Figures as people read them."""

import math

_TIME_UNITS = (
    # Each is used below a limit: (limit in seconds, the unit in seconds, its name).
    (0.995e-3, 1e-6, "µs"),
    (0.995, 1e-3, "ms"),
    (120, 1, "s"),
    (7200, 60, "min"),
)


def bytes_text(size_bytes: float) -> str:
    """Formats a size in decimal units, such as "1.25 GB"."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size_bytes < 999.5:  # More would be rounded to 1,000.
            return f"{size_bytes:.3g} {unit}"
        size_bytes /= 1000
    return f"{size_bytes:,.1f} PB"


def number_text(value: float | None) -> str:
    """Formats a number to three significant figures, which is more than a timing can bear."""
    if value is None or not math.isfinite(value):
        return "n/a"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def rate_text(images_per_s: float | None) -> str:
    return f"{number_text(images_per_s)} img/s"


def ratio_text(ratio: float) -> str:
    """Formats how many times one figure is another, such as "1.6" or "238"."""
    return f"{ratio:.1f}" if ratio < 99.95 else number_text(ratio)


def duration_text(seconds: float) -> str:
    """Formats a duration to two significant figures, or in hours if it is long."""
    if not seconds:
        return "0 s"
    for limit_s, unit_s, unit in _TIME_UNITS:
        if seconds < limit_s:
            rounded = float(f"{seconds / unit_s:.2g}")
            return f"{number_text(rounded)} {unit}"
    return f"{seconds / 3600:,.1f} h"


def psnr_text(psnr_db: float) -> str:
    if math.isnan(psnr_db):
        return "fidelity unknown"
    return "lossless" if psnr_db == math.inf else f"{psnr_db:.1f} dB"


def count_text(count: int, noun: str) -> str:
    """Formats a count with its noun, such as "1 trial" or "1,200 trials"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: str) -> str:
    """Escapes each byte of a file's name that is not UTF-8, since nothing can show it."""
    return text.encode(errors="backslashreplace").decode()
