"""The options of `train`, and the description of the run that they lead to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skinedge.errors import SkinedgeError

from ..data import seen
from ..data.dataset import DataOptions, Dataset, Sample
from ..recipe import Recipe, Teacher, Trained, load_recipe
from ..run import FORMAT, KIND, SENSITIVITY, Data, Description, Run
from .start import Start

Log = Callable[[str], None]

FEW_PICTURES = 2000  # For training. Under this, fine-tuning fits only each member's last layer.
UNSTATED = "that of the training data"


@dataclass(frozen=True)
class Request:
    """`skinedge_export.train` describes these."""

    data: Sequence[Path]
    out: Path
    options: DataOptions = field(default_factory=DataOptions)
    recipe: str | None = None
    epochs: int | None = None
    changes: Mapping[str, str] = field(default_factory=dict)
    negatives: Sequence[Path] = ()
    clinical: Sequence[Path] = ()
    members: Sequence[str] = ()
    weights: Path | None = None
    licence: str | None = None
    start: Run | None = None
    sensitivity: float | None = None
    fold: tuple[int, int] | None = None

    def load_recipe(self, start: Start | None, pictures: int = FEW_PICTURES) -> Recipe:
        """The one that is named, or else the starting run's, for this many training pictures."""
        if self.recipe or not start:
            return load_recipe(self.recipe or "default", self.epochs, self.changes)
        recipe, few = start.description.recipe, str(pictures < FEW_PICTURES).lower()
        defaults = {f"{member.name}.head_only": few for member in recipe.members}
        return load_recipe(load_recipe(recipe, None, defaults), self.epochs, self.changes)


def describe(
    request: Request, recipe: Recipe, dataset: Dataset, negatives: list[Sample], start: Start | None
) -> Description:
    classes, malignant = dataset.classes, dataset.malignant
    sources, licence = [folder.resolve().name for folder in request.data], request.licence or UNSTATED
    if start:
        old, carried = start.description, start.lacking(classes)
        classes = sorted(classes + carried)
        malignant = sorted(malignant + [label for label in carried if label in old.malignant])
        sources, licence = list(dict.fromkeys(old.data.sources + sources)), joined(old.data.licence, licence)
    data = Data(seen.fingerprint(dataset.parts), sources, dataset.counts(), licence)
    return Description(
        KIND,
        FORMAT,
        recipe,
        classes,
        malignant,
        data,
        seen.fingerprint({"": negatives}),
        request.sensitivity or SENSITIVITY,
        start=start.description if start else None,
    )


def joined(inherited: str, licence: str) -> str:
    """A model that starts from another is bound by that one's licence too."""
    return inherited if licence in inherited.split(", and ") else f"{inherited}, and {licence}"


def resume(run: Run, earlier: Description, now: Description, request: Request) -> list[Path]:
    """Refuse to mix two trainings. Returns the files of those named with --member whose settings changed."""
    if (earlier.data.fingerprint, earlier.recipe.seed) != (now.data.fingerprint, now.recipe.seed):
        raise SkinedgeError(
            f"{run.folder} was begun with other pictures, labels, split or seed: choose another --out"
        )
    if (earlier.start, earlier.classes) != (now.start, now.classes):
        raise SkinedgeError(f"{run.folder} was begun with another --start-from: choose another --out")
    before, after = _by_name(earlier.recipe), _by_name(now.recipe)
    changed = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    changed |= {"gate"} if earlier.negatives != now.negatives else set()
    changed |= set(before) if earlier.recipe.input_size != now.recipe.input_size else set()
    for source, key in (("segmenter", "segmented"), ("teacher", "distillation")):
        changed |= {name for name in after if source in changed and getattr(after[name], key, False)}
    stale = [path for name in changed & before.keys() for path in run.files(before[name])]
    if refused := {path.stem for path in stale} - set(request.members):
        raise SkinedgeError(
            f"{run.folder} was begun with another recipe, epochs or negatives for "
            f"{', '.join(sorted(refused))}: choose another --out, or train one anew with --member NAME"
        )
    # Saying nothing now keeps what was said before.
    if request.licence is None:
        now.data.licence = earlier.data.licence
    now.sensitivity = request.sensitivity or earlier.sensitivity
    if not changed and (now.malignant, now.recipe) == (earlier.malignant, earlier.recipe):
        now.calibrations, now.ranking = earlier.calibrations, earlier.ranking
    return stale


def _by_name(recipe: Recipe) -> dict[str, Trained | Teacher]:
    return {settings.name: settings for settings in (*filter(None, [recipe.teacher]), *recipe.graphs)}
