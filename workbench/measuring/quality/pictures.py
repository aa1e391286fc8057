"""Images in the form that a study keeps."""

import base64
import io

from PIL import Image


def to_base64_webp(image: Image.Image, lossless: bool = True) -> str:
    """Encodes an image as WebP, in base 64."""
    file = io.BytesIO()
    quality = 20 if lossless else 80  # Without loss, this is only the effort spent on compressing.
    image.convert("RGB").save(file, "WEBP", lossless=lossless, quality=quality, method=1)
    return base64.b64encode(file.getvalue()).decode()
