"""The bundle as it is, for `skinedge classify`."""

from collections.abc import Sequence

from skinedge.bundle import Bundle

from ..members.job import Graph
from ..verify import Verifier


def formats(asked: Sequence[str]) -> Sequence[str]:
    return asked


def files(
    bundle: Bundle, graphs: dict[str, Graph], records: dict[str, bytes], verifier: Verifier
) -> dict[str, bytes]:
    return records
