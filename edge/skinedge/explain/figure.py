"""Drawing an explanation as one picture, with Pillow alone."""

import functools

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont, ImageOps

from ..bundle import Bundle
from ..result import Result
from ..text import NOT_A_DIAGNOSIS, percent, printable, ranked, verdict

PANEL = (576, 432)
MARGIN, ROW = 24, 28
WIDTH = 2 * PANEL[0] + 3 * MARGIN
INK, QUIET, LINE, ACCENT, ALERT, OUTLINE = "#18212b", "#55616e", "#dbe0e6", "#14606e", "#8a3c00", "#00e5c8"


def fitted(width: float, height: float) -> tuple[int, int]:
    scale = min(PANEL[0] / width, PANEL[1] / height)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def region(lesion: Image.Image, size: tuple[int, int]) -> Image.Image:
    """From the segmenter's 0 to 255, a mask of `size` with a smooth edge."""
    return lesion.resize(size, Image.Resampling.BILINEAR).point([0] * 128 + [255] * 128)


def draw(
    bundle: Bundle,
    result: Result,
    photo: Image.Image,
    lesion: Image.Image | None,
    maps: dict[str, np.ndarray],
) -> Image.Image:
    """`maps` are by member, from 0 to 1, and cover the whole photo."""
    label, referral, *doubt = verdict(result, bundle)
    rows = max(len(result.probabilities), len(result.members))
    top = 100 + ROW * len(doubt)
    below = top + PANEL[1] + 54
    page = Image.new("RGB", (WIDTH, below + ROW * (rows + 1) + 52), "white")
    pen = ImageDraw.Draw(page)

    def write(
        x: int, y: int, text: str, width: int, size: int = 17, ink: str = INK, anchor: str = "la"
    ) -> None:
        lettering, (left, top) = _lettering(text, width, size, anchor)
        page.paste(ink, (x + left, y + top), lettering)

    left, right, across = MARGIN, PANEL[0] + 2 * MARGIN, WIDTH - 2 * MARGIN
    write(left, 18, label, across, 28)
    for row, line in enumerate([referral, *doubt]):
        write(left, 60 + ROW * row, line, across, 20, ALERT if result.refer and not row else QUIET)

    heat = f"Bright: where {len(maps)} of the members found signs of {result.label}. It is coarse."
    plain = "The photo. A clinical photo gets no outline" if result.modality == "clinical" else "The photo"
    for x, panel, caption in (
        (left, _outlined(photo, lesion), "The lesion, as the model outlines it" if lesion else plain),
        (right, _heated(photo, maps), heat if maps else "No member of this model gives an activation map"),
    ):
        pen.rectangle((x, top, x + PANEL[0] - 1, top + PANEL[1] - 1), LINE)
        page.paste(panel, (x + (PANEL[0] - panel.width) // 2, top + (PANEL[1] - panel.height) // 2))
        write(x, top + PANEL[1] + 8, caption, PANEL[0], 15, QUIET)

    names = bundle.names
    write(left, below, "How much it looks like each class", PANEL[0], 19, ACCENT)
    for row, (name, share) in enumerate(ranked(result), 1):
        y, bar = below + ROW * row + 4, left + 380
        write(left, y, names[name], 370)
        pen.rectangle((bar, y + 5, bar + 140, y + 16), LINE)
        pen.rectangle((bar, y + 5, bar + round(140 * share), y + 16), ACCENT)
        write(left + PANEL[0], y, percent(share), 60, anchor="ra")
    write(right, below, "Votes", PANEL[0], 19, ACCENT)
    for row, member in enumerate(result.members, 1):
        y = below + ROW * row + 4
        write(right, y, member.name, 180)
        write(right + 190, y, names[member.label], 330, ink=INK if member.label == result.label else QUIET)
        write(right + PANEL[0], y, percent(member.probabilities[member.label]), 60, anchor="ra")
    write(left, page.height - 34, NOT_A_DIAGNOSIS, across, 16, QUIET)
    return page


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@functools.lru_cache(maxsize=512)
def _lettering(text: str, width: int, size: int, anchor: str) -> tuple[Image.Image, tuple[int, int]]:
    """A mask of as much of `text` as fits, and its offset from the anchor. Most texts recur."""
    text, font = printable(text), _font(size)
    while font.getlength(text) > width:
        text = f"{text[:-4]}..."
    left, top, right, bottom = map(int, font.getbbox(text, anchor=anchor))
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, font, anchor)
    return mask, (left, top)


@functools.cache
def _heat_palette() -> bytes:
    ramp = Image.frombytes("L", (256, 1), bytes(range(256)))
    return ImageOps.colorize(ramp, "#0b0830", "#fff04a", "#d8403c").tobytes()


def _outlined(photo: Image.Image, lesion: Image.Image | None) -> Image.Image:
    if lesion is None:
        return photo
    inside = region(lesion, photo.size)
    edge = ImageChops.difference(inside.filter(ImageFilter.BoxBlur(1)), inside).point([0] + [255] * 255)
    return Image.composite(Image.new("RGB", photo.size, OUTLINE), photo, edge)


def _heated(photo: Image.Image, maps: dict[str, np.ndarray]) -> Image.Image:
    """On a grey photo, so that no colour of the map is taken for the skin's."""
    if not maps:
        return Image.new("RGB", photo.size, LINE)
    mean = np.mean(list(maps.values()), axis=0)
    heat = Image.fromarray((mean * (255 / max(float(mean.max()), 1e-6))).astype(np.uint8))
    heat = heat.resize(photo.size, Image.Resampling.BILINEAR)
    heat.putpalette(_heat_palette())
    return Image.blend(ImageOps.autocontrast(photo.convert("L")).convert("RGB"), heat.convert("RGB"), 0.6)
