"""Images in the form that a study keeps."""

import base64
import io

from PIL import Image


def to_base64_webp(image: Image.Image, lossless: bool = True) -> str:
    file = io.BytesIO()
    image.convert("RGB").save(
        file, "WEBP", lossless=lossless, quality=20 if lossless else 80, method=1
    )
    return base64.b64encode(file.getvalue()).decode()
