"""The bundle as it is, for `skinedge classify`."""

from collections.abc import Sequence

from skinedge.bundle import Bundle

from ..convert.verify import Verifier
from ..models.job import Graph


def formats(asked: Sequence[str]) -> Sequence[str]:
    return asked


def files(
    bundle: Bundle, graphs: dict[str, Graph], records: dict[str, bytes], verifier: Verifier
) -> dict[str, bytes]:
    return records
