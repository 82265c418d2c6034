"""Fine-tuning on a few hundred pictures: only a member's last layer, held near what it was."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from tqdm import tqdm

from ..data import augment
from ..models import KINDS
from ..recipe import Trained
from ..storage import Record
from .batching import batches, traced
from .job import Job

VIEWS = 8  # Of each picture. The first is the picture as it is.
BALANCE = 0.5
FREEDOM = 3.0  # How far a logit is expected to move for a typical picture: a Gaussian prior's deviation.
NEW_CLASS = 10.0  # The same, for a class that the member did not know.


def train(settings: Trained, job: Job) -> Record:
    assert job.start is not None
    arrays, part = job.start.arrays, job.train
    x = _embeddings(settings, job, job.start)
    kernel, bias = arrays["head.weight"].astype(np.float32), arrays["head.bias"]
    chances = part.chances(BALANCE)
    # The prior of a class with no pictures is nearly 0, so nothing moves its weights.
    offsets = x @ kernel + bias + np.log(part.priors(chances, job.classes))[:, None]
    change, shift = fitted_change(
        x, offsets, part.labels, chances, np.where(kernel.any(axis=0), FREEDOM, NEW_CLASS)
    )
    head = {
        "head.weight": (kernel + change).astype(np.float32),
        "head.bias": (bias + shift).astype(np.float32),
    }
    return Record(arrays | head, job.start.facts)


def logits(settings: Trained, record: Record, job: Job) -> np.ndarray:
    """Of the job's training pictures as they are, from the embeddings that are computed already."""
    return (
        _embeddings(settings, job, record)[:, 0] @ record.arrays["head.weight"] + record.arrays["head.bias"]
    )


def fitted_change(
    x: np.ndarray, offsets: np.ndarray, labels: np.ndarray, chances: np.ndarray, freedom: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias of a ridge logistic regression that is added to (N, views, classes) `offsets`.

    The views of a picture, in the (N, views, width) `x`, count as one picture together.
    """
    (count, views, width), classes = x.shape, offsets.shape[-1]
    mean = x.mean(axis=(0, 1))
    scale = np.sqrt(np.square(x - mean).sum(axis=2).mean()) + 1e-6
    rows = np.column_stack([(x - mean).reshape(-1, width) / scale, np.full(count * views, 0.5)])
    truth = np.eye(classes)[np.repeat(labels, views)]
    weights = np.repeat(chances * count / views, views)[:, None]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(
            rows @ (flat.reshape(-1, classes) * freedom) + offsets.reshape(-1, classes), axis=1
        )
        gradient = (rows.T @ (weights * (np.exp(logs) - truth)) * freedom).ravel() + flat
        return -(weights * truth * logs).sum() + flat @ flat / 2, gradient

    found = (
        minimize(loss, np.zeros((width + 1) * classes), jac=True, method="L-BFGS-B").x.reshape(-1, classes)
        * freedom
    )
    kernel = found[:-1] / scale
    return kernel, 0.5 * found[-1] - mean @ kernel


def _embeddings(settings: Trained, job: Job, start: Record) -> np.ndarray:
    """(N, VIEWS, width). Each picture's are computed once, for all folds."""
    known, part = job.cache.setdefault(settings.name, {}), job.train
    new = [index for index, sample in enumerate(part.samples) if sample.path not in known]
    if new:
        embed = traced(KINDS[settings.kind].embedding(settings, start, int8=False), part.store.size)
        rng = np.random.default_rng([job.seed, *settings.name.encode()])
        views = (
            augment.photographed(augment.view(part[index], rng), rng, 0.5) if number else part[index]
            for index in tqdm(new, settings.name, unit=" pictures")
            for number in range(VIEWS)
        )
        found = np.concatenate([embed(job.cut_out(batch)) for batch in batches(views)])
        known |= zip((part.samples[index].path for index in new), np.split(found, len(new)), strict=True)
    return np.array([known[sample.path] for sample in part.samples])
