"""The largest files that are read. Both limits are checked before decoding."""

from .errors import PictureError

MAX_BYTES = 300_000_000
MAX_PIXELS = 250_000_000  # Phones take photos of 200 megapixels.


def check_size(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise PictureError(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels", "too_large")
