"""The bundle as it is, for `skinedge classify`."""

from collections.abc import Sequence

from skinedge.bundle import Bundle

from ..convert.verify import Verifier


def formats(asked: Sequence[str]) -> Sequence[str]:
    return asked


def files(
    bundle: Bundle, tflites: dict[str, bytes], records: dict[str, bytes], verifier: Verifier
) -> dict[str, bytes]:
    return records
