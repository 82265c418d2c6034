"""One answer from several views of a lesion."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from .bundle import Bundle
from .decision import average
from .errors import SkinedgeError
from .result import Result


def combine(results: Sequence[Result], bundle: Bundle, rule: str | None = None) -> Result:
    """From one classifier's results for the views, under the vote `rule` or the bundle's.

    The usable views are averaged, with the same weight for each modality. The lesion is referred whenever
    a view is: where the average would drop a referral, the answer is that of the most suspicious view.
    Without a usable view it is the first refusal, or else the first error.
    """
    if not results:
        raise SkinedgeError("expected one picture or more of the lesion, got none")
    views = [result for result in results if result.status == "ok"]
    if not views:
        return min(results, key=lambda result: result.status == "error")
    counts = Counter(view.modality for view in views)
    answer = average(views, [1 / counts[view.modality] for view in views], bundle, rule)
    if len(views) == 1:
        answer = views[0]  # Without the rounding of a second vote.
    elif not answer.refer and (referred := [view for view in views if view.refer]):
        answer = max(referred, key=lambda view: (view.malignancy or 0) - (view.threshold or 0))
    timing: dict[str, float] = {}
    for stage, ms in (item for result in results for item in result.timing_ms.items()):
        timing[stage] = round(timing.get(stage, 0) + ms, 3)
    return replace(answer, timing_ms=timing, explanation=answer.explanation or views[0].explanation)
