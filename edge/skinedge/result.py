"""What the classifier says of one picture. The attributes are the keys of the JSON output."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from .errors import PictureError


@dataclass(frozen=True)
class MemberResult:
    name: str
    label: str
    probabilities: dict[str, float]
    backend: str
    """Where the member really ran."""
    ms: float


@dataclass(frozen=True)
class Result:
    """Unless `status` is "ok", `reason` says why, and there is no label."""

    path: str | None
    status: Literal["ok", "unusable", "error"]
    reason: str | None = None
    label: str | None = None
    name: str | None = None
    votes: dict[str, int] = field(default_factory=dict)
    probabilities: dict[str, float] = field(default_factory=dict)
    """Under equal class priors: what the picture looks like, not how common the class is."""
    malignancy: float | None = None
    refer: bool | None = None
    """False does not mean that the lesion is harmless."""
    members: list[MemberResult] = field(default_factory=list)
    timing_ms: dict[str, float] = field(default_factory=dict)
    explanation: str | None = None
    """The picture that `--explain` wrote."""
    modality: str | None = None
    """Either "dermoscopic" or "clinical", as the gate sees it. None if the bundle cannot tell."""
    reason_code: str | None = None
    """A stable word for `reason`."""
    threshold: float | None = None
    """The referral threshold that was applied."""
    model: str | None = None
    """The bundle's id, which changes when a weight or a threshold does."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def failure(error: Exception, model: str | None, path: str | None, timing: dict[str, float]) -> Result:
    """The result of a picture that cannot be read, that does not fit in memory, or on which a model fails."""
    if isinstance(error, MemoryError):
        code, reason = "too_large", "too large for this device's memory"
    else:
        code, reason = error.code if isinstance(error, PictureError) else "model_failed", str(error)
    return Result(path, "error", reason, timing_ms=timing, reason_code=code, model=model)
