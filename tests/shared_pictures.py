"""Drawn files for framing and refusals, with what must come of each. The runner and the web page share them.

FRAMED: name -> (a function that gives the file's bytes, the box to keep as shares of the frame).
REFUSED: name -> (such a function, the `reason_code`).
"""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from skinedge.drawn import lesion, mask

BOX_TOLERANCE = 0.015
WHOLE = (0, 0, 1, 1)
PHOTO = lesion(1)  # 600x450.


def saved(image, form="JPEG", quality=92, **options):
    file = io.BytesIO()
    image.save(file, form, quality=quality, **options)
    return file.getvalue()


def bordered(colour, border=(150, 112), photo=PHOTO):
    return ImageOps.expand(photo, border, colour)


def noisy(image):
    noise = np.random.default_rng(0).normal(0, 3, (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def round_view(colour):
    view = Image.new("L", PHOTO.size)
    ImageDraw.Draw(view).ellipse((100, 25, 500, 425), 255)
    return Image.composite(PHOTO, Image.new("RGB", PHOTO.size, colour), view)


def screenshot(colour):
    """A phone's gallery, with a clock above the photo and buttons below it."""
    screen = Image.new("RGB", (600, 1300), colour)
    screen.paste(PHOTO, (0, 400))
    draw = ImageDraw.Draw(screen)
    draw.text((30, 20), "12:45", "#aaa", font_size=30)
    for left in (80, 280, 480):
        draw.ellipse((left, 1200, left + 40, 1240), "#aaa")
    return screen


def on_plain_skin(colour, outline=None):
    """A lesion on skin without any texture, as smoothing or overexposure leaves it."""
    return Image.composite(
        PHOTO.point(lambda level: level // 2), Image.new("RGB", PHOTO.size, colour), outline or mask(1)
    )


def disc():
    outline = Image.new("L", PHOTO.size)
    ImageDraw.Draw(outline).ellipse((200, 125, 400, 325), 255)
    return outline


def fading_skin():
    """Skin that brightens evenly to white at the top."""
    light = (
        Image.linear_gradient("L").resize(PHOTO.size).point(lambda level: min(255, max(0, 4 * level - 120)))
    )
    return Image.composite(PHOTO, Image.new("RGB", PHOTO.size, "white"), light)


_CENTRE = (1 / 6, 1 / 6, 5 / 6, 5 / 6)
_ROUND = (1 / 6, 1 / 18, 5 / 6, 17 / 18)
_SCREEN = (0, 400 / 1300, 1, 850 / 1300)
FRAMED = {
    "clean.jpg": (lambda: saved(PHOTO), WHOLE),
    "no-end-marker.jpg": (lambda: saved(PHOTO)[:-2], WHOLE),
    "progressive-no-end-marker.jpg": (lambda: saved(PHOTO, progressive=True)[:-2], WHOLE),
    "black-border.jpg": (lambda: saved(bordered("black")), _CENTRE),
    "black-bars.jpg": (lambda: saved(bordered("black", (0, 75))), (0, 1 / 8, 1, 7 / 8)),
    "white-border.png": (lambda: saved(bordered("white"), "PNG"), _CENTRE),
    "white-border-low-quality.jpg": (lambda: saved(bordered("white"), quality=40), _CENTRE),
    "thin-white-border.jpg": (lambda: saved(bordered("white", (20, 15))), (1 / 32, 1 / 32, 31 / 32, 31 / 32)),
    "white-on-one-side.jpg": (lambda: saved(bordered("white", (0, 0, 200, 0))), (0, 0, 3 / 4, 1)),
    "mid-grey-below.jpg": (lambda: saved(bordered("#808080", (0, 0, 0, 150))), (0, 0, 1, 3 / 4)),
    "noisy-grey-border.jpg": (lambda: saved(noisy(bordered("#808080"))), _CENTRE),
    "nearly-black-border.jpg": (lambda: saved(noisy(bordered("#202020"))), _CENTRE),
    "blue-border.jpg": (lambda: saved(bordered("#2050c0")), _CENTRE),
    "white-in-grey.jpg": (lambda: saved(bordered("#333", (75, 56), bordered("white", (75, 56)))), _CENTRE),
    "black-in-white.jpg": (lambda: saved(bordered("white", (75, 56), bordered("black", (75, 56)))), _CENTRE),
    "screenshot-on-grey.png": (lambda: saved(screenshot("#303134"), "PNG"), _SCREEN),
    "screenshot-on-black.png": (lambda: saved(screenshot("black"), "PNG"), _SCREEN),
    "round-on-black.jpg": (lambda: saved(round_view("black")), _ROUND),
    "round-on-grey.jpg": (lambda: saved(noisy(round_view("#38383c"))), _ROUND),
    "plain-light-skin.jpg": (lambda: saved(on_plain_skin("#e8b8a8")), WHOLE),
    "plain-dark-skin.jpg": (lambda: saved(on_plain_skin("#48302a")), WHOLE),
    "overexposed-skin.jpg": (lambda: saved(on_plain_skin("white")), WHOLE),
    "round-lesion-on-plain-skin.png": (lambda: saved(on_plain_skin("#e8b8a8", disc()), "PNG"), WHOLE),
    "skin-fading-to-white.jpg": (lambda: saved(fading_skin()), WHOLE),
}
REFUSED = {
    "empty.jpg": (lambda: b"", "unreadable"),
    "text.jpg": (lambda: b"hello", "unreadable"),
    "cut-off.jpg": (lambda: saved(PHOTO)[:9000], "unreadable"),
    "cut-off-with-end-marker.jpg": (lambda: saved(PHOTO)[:9000] + b"\xff\xd9", "unreadable"),
    "cut-off-progressive.jpg": (lambda: saved(PHOTO, progressive=True)[:9000] + b"\xff\xd9", "unreadable"),
    "cut-off.png": (lambda: saved(PHOTO, "PNG")[:9000], "unreadable"),
}
