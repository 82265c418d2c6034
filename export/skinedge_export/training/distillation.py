"""Knowledge distillation: the teacher labels a fixed set of views once, and students train on those."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from skinedge.errors import SkinedgeError
from skinedge.picture import Pixels

from ..data import augment
from ..data.views import View, Views
from ..recipe import Teacher
from ..storage import Record
from .batching import batches
from .job import Job, SoftLabels


def numbered_view(
    draw: Callable[[np.random.Generator], View], teacher: Teacher, seed: int, number: int
) -> tuple[View, Pixels]:
    """A view and its finished picture, which are the same whenever they are asked for."""
    rng = np.random.default_rng([seed, number])
    view = draw(rng)
    return view, augment.photographed(view.pixels, rng, teacher.conditions)


def check_installed() -> None:
    """Fail now, not after the graphs before the teacher are trained."""
    try:
        from . import teacher  # noqa: F401
    except ImportError as error:
        raise SkinedgeError(
            f'a teacher needs PyTorch and timm ({error}): pip install ".[teacher]"'
        ) from error


def soft_labels(settings: Teacher, job: Job, path: Path) -> SoftLabels:
    """Train the teacher and label the views, unless `path` holds the labels already."""
    if not path.exists():
        from . import teacher

        views = Views(job.train, job.classes, settings.balance, settings.mixup)
        predict, facts = teacher.train(settings, job, views)
        count = settings.views * len(job.train)
        pictures = (numbered_view(views.draw, settings, job.seed, number)[1] for number in range(count))
        Record({"logits": np.concatenate([*map(predict, batches(pictures))])}, facts).save(path)
        job.checkpoint.unlink(missing_ok=True)
    return SoftLabels(settings, Record.load(path).arrays["logits"])
