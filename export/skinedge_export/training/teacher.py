"""Fine-tuning a teacher in PyTorch, on the views that the members get."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import timm
import torch
from sklearn.metrics import balanced_accuracy_score
from timm.optim import param_groups_weight_decay
from tqdm import tqdm

from skinedge.errors import SkinedgeError
from skinedge.picture import Pixels

from ..data import augment
from ..data.views import Views
from ..recipe import Teacher
from ..storage import Record
from .batching import batches
from .job import Job
from .loop import CHECKPOINT_SECONDS


def train(settings: Teacher, job: Job, views: Views) -> tuple[Callable[[Pixels], np.ndarray], dict[str, Any]]:
    """A function from pictures to logits under equal priors, and how it does on the validation set."""
    torch.manual_seed(job.seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    # bfloat16 doubles the speed where the processor has it, and is far slower elsewhere.
    fast = torch.cuda.is_bf16_supported() if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    model = _model(settings, job).to(device, memory_format=torch.channels_last)
    mean, deviation = (
        255 * torch.tensor(model.pretrained_cfg[key], device=device) for key in ("mean", "std")
    )

    def forward(pictures: Pixels) -> torch.Tensor:
        x = (torch.tensor(pictures, device=device) - mean) / deviation
        with torch.autocast(device, torch.bfloat16, enabled=fast):
            return model(x.permute(0, 3, 1, 2)).float()

    def batch(step: int) -> tuple[Pixels, np.ndarray]:
        rng = np.random.default_rng([job.seed, step, *b"teacher"])
        drawn = [views.draw(rng) for _ in range(settings.batch)]
        pictures = [augment.photographed(view.pixels, rng, settings.conditions) for view in drawn]
        return np.array(pictures), np.array([(view.target, view.prior) for view in drawn], np.float32)

    steps = settings.epochs * math.ceil(len(job.train) / settings.batch)
    optimizer = torch.optim.AdamW(param_groups_weight_decay(model, 0.05))
    first = _resume(model, job)
    saved_at = time.monotonic()
    with ThreadPoolExecutor(1) as loader:
        upcoming = loader.submit(batch, first)
        for step in tqdm(range(first, steps), "teacher", steps, initial=first, unit="step"):
            (pictures, targets), upcoming = upcoming.result(), loader.submit(batch, step + 1)
            # A checkpoint has no moments, so the rate also warms up again after one.
            warmth = min(1, (step + 1 - first) / max(1, steps // 30))
            for group in optimizer.param_groups:
                group["lr"] = settings.learning_rate * warmth * (1 + math.cos(math.pi * step / steps)) / 2
            labels, priors = torch.tensor(targets, device=device).unbind(1)
            loss = torch.nn.functional.cross_entropy(forward(pictures) + priors.log(), labels)
            if not loss.isfinite():
                raise SkinedgeError(f"the teacher diverged at step {step}: lower its learning_rate")
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if time.monotonic() - saved_at > CHECKPOINT_SECONDS or step + 1 == steps:
                arrays = {name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()}
                Record(arrays, {"step": step + 1}).save(job.checkpoint)
                saved_at = time.monotonic()
    model.eval()

    @torch.inference_mode()
    def predict(pictures: Pixels) -> np.ndarray:
        return forward(pictures).cpu().numpy()

    found = [label for pictures in batches(job.validation) for label in predict(pictures).argmax(axis=1)]
    return predict, {
        "balanced_accuracy": balanced_accuracy_score(job.validation.labels, found) if found else None
    }


def _model(settings: Teacher, job: Job) -> torch.nn.Module:
    local = {"file": str(job.weights / f"{settings.model}.safetensors")} if job.weights else None
    try:
        return timm.create_model(
            settings.model, settings.pretrained, pretrained_cfg_overlay=local, num_classes=job.classes
        )
    except (RuntimeError, OSError) as error:
        raise SkinedgeError(f"cannot get the teacher {settings.model} from timm: {error}") from error


def _resume(model: torch.nn.Module, job: Job) -> int:
    if not job.checkpoint.exists():
        return 0
    saved = Record.load(job.checkpoint)
    model.load_state_dict({name: torch.tensor(array) for name, array in saved.arrays.items()})
    return saved.facts["step"]
