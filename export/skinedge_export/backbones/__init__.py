"""The networks that members and segmenters are built on. A new one is an entry in either family's table."""

from pathlib import Path

from skinedge.errors import SkinedgeError

from . import applications, hub, mobile
from .base import LEVELS, Backbone

__all__ = ["NAMES", "Backbone", "build", "check"]

NAMES = (*mobile.ARCHITECTURES, *applications.ARCHITECTURES)


def build(name: str, size: int, levels: int = LEVELS) -> Backbone:
    """With random weights, for pictures of `size`, and cut off after `levels`."""
    if name in mobile.ARCHITECTURES:
        return mobile.Mobile(name, levels)
    return applications.Application(name, size, levels)


def check(name: str, sizes: tuple[int, ...], folder: Path | None, pretrained: bool) -> None:
    """Fail now, not after hours of training the members before this one."""
    if name not in NAMES:
        raise SkinedgeError(f"unknown backbone {name!r}: expected one of {', '.join(NAMES)}")
    if name in applications.ARCHITECTURES:
        least = applications.ARCHITECTURES[name].least_size
        if len(sizes) > 1 or sizes[0] < least:
            raise SkinedgeError(f"{name} takes one size of {least} or more, got {list(sizes)}")
    if pretrained:
        if hub_name := (mobile.ARCHITECTURES.get(name) or applications.ARCHITECTURES[name]).hub_name:
            hub.file(hub_name, folder)
        else:
            applications.published(name, sizes[0], folder)
