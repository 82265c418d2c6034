"""Telling masks from photos, and finding each mask's photo."""

import re
from collections import defaultdict
from collections.abc import Container, Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from .identity import is_isic
from .text import words

_MASK = r"(?:masks?|seg|segs|segmentations?|gt|ground[ _-]?truths?)"
_HINT = rf"(?:{_MASK}|lesion|labels?|annotations?|roi|segmentation(?:class|object)|\w*masks?)"
_NO_PHOTO = re.compile(r"isic_\d+_attribute_\w+|.*_superpixels")  # The ISIC challenges' other maps.


def separate(files: Mapping[Path, str], root: Path) -> tuple[dict[Path, str], dict[Path, Path], list[Path]]:
    """The photos among `files`, with their ids; each photo's mask; and the other maps and masks.

    Names only raise the question. Files of one folder, extension and suffix are masks if a few look so.
    """
    named: dict[str, list[Path]] = defaultdict(list)
    for path, name in files.items():
        named[name].append(path)
    kinds: dict[tuple[Path, str, str], list[tuple[Path, str]]] = defaultdict(list)
    for path, name in files.items():
        owner, affix = _owner(name, named)
        kinds[path.parent, path.suffix.lower(), affix].append((path, owner))
    photos: dict[Path, str] = {}
    masks: dict[str, list[Path]] = defaultdict(list)
    for (folder, _, affix), members in kinds.items():
        place = words(str(folder.relative_to(root)))
        shared = any(len(named[files[path]]) > 1 for path, _ in members)
        sure = affix == "segmentation" or (
            shared and re.fullmatch(_MASK, words(folder.name)) and folder != root
        )
        tried = [path for path, _ in members[:: len(members) // 5 + 1]]
        asked = affix or shared or re.search(rf"\b{_HINT}\b", place)
        if sure or (asked and sum(map(_looks_like_mask, tried)) > len(tried) / 2):
            for path, owner in members:
                masks[owner].append(path)
        else:
            photos |= {path: files[path] for path, _ in members if not _NO_PHOTO.fullmatch(files[path])}
    found: dict[Path, Path] = {}
    for owner, own in masks.items():
        found |= _paired([path for path in named.get(owner, ()) if path in photos], own, is_isic(owner))
    used = photos.keys() | found.values()
    return photos, found, [path for path in files if path not in used]


def _owner(name: str, names: Container[str]) -> tuple[str, str]:
    """The picture that this would be the mask of, and what the name adds to that one's."""
    if _NO_PHOTO.fullmatch(name):
        return "", ""
    if match := re.fullmatch(rf"(.+?)[ ._-]*(?<![a-z])({_MASK})", name):
        return match[1], match[2]
    if match := re.fullmatch(rf"({_MASK})([ _-]*)(.*\d.*)", name):
        owners = (match[3], *(word + match[2] + match[3] for word in ("image", "img")))
        return next((owner for owner in owners if owner in names), match[3]), match[1]
    for match in re.finditer(r"[ ._-](?=[^\W\d]\D*$)", name):
        if name[: match.start()] in names:
            return name[: match.start()], name[match.end() :]
    return name, ""


def _looks_like_mask(path: Path) -> bool:
    """Nearly all of it is in three colours, one of them black or white."""
    try:
        with Image.open(path) as image:
            image.draft(None, (256, 256))
            pixels = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST).convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
    colours, counts = np.unique((pixels >> 3).astype(int) @ [1 << 10, 1 << 5, 1], return_counts=True)
    most = np.argsort(counts)[-3:]
    return bool(counts[most].sum() > 0.85 * counts.sum() and {0, (1 << 15) - 1} & set(colours[most].tolist()))


def _paired(photos: list[Path], masks: list[Path], one_picture: bool) -> dict[Path, Path]:
    """Where photos share a name, a mask belongs to the one whose folders are most like its own."""
    if one_picture or len(photos) == 1:
        return dict.fromkeys(photos, masks[0])
    within: dict[str, set[Path]] = defaultdict(set)
    for photo in photos:
        for folder in photo.parent.parts:
            within[folder].add(photo)
    found = {}
    for mask in masks:
        shared = sorted((within[folder] for folder in mask.parent.parts if within.get(folder)), key=len)
        if shared and len(owners := shared[0].intersection(*shared[1:])) == 1:
            found[owners.pop()] = mask
    return found
