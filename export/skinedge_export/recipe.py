"""A method as a short TOML file: its members, their settings and the vote."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from skinedge.errors import SkinedgeError

Count = Annotated[int, msgspec.Meta(ge=1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")]
Side = Annotated[int, msgspec.Meta(ge=32, le=448, multiple_of=32)]
Sizes = Annotated[tuple[Side, ...], msgspec.Meta(min_length=1)]
Whole = Annotated[int, msgspec.Meta(ge=0)]
Rate = Annotated[float, msgspec.Meta(gt=0)]
Weight = Annotated[float, msgspec.Meta(ge=0)]
Filter = Literal["grey", "equalise", "gaussian", "median", "sobel", "canny", "contrast"]
Descriptors = tuple[Literal["regions", "colour-texture"], ...]
Selection = Literal["all", "genetic", "whale", "information", "fused"]
Learners = Annotated[tuple[Literal["linear", "forest", "svm", "mlp", "elm"], ...], msgspec.Meta(min_length=1)]

INPUT_SIZE = 224
RESERVED = ("gate", "segmenter", "decode", "total", "ensemble", "vote")  # For timings and files.
BUILT_IN = Path(__file__).parent / "recipes"


class Settings(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    pass


class Trained(Settings, tag_field="kind", frozen=True, kw_only=True):
    name: Name
    filters: tuple[Filter, ...] = ()
    segmented: bool = False
    """Whether it sees only what the segmenter takes for the lesion."""
    pretrained: bool = True
    head_only: bool = False
    """Of a member that starts from another run's: fit only its last layer, held near what it was."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Finetuned(Trained, frozen=True, kw_only=True):
    sizes: Sizes = (INPUT_SIZE,)
    """The steps are shared equally among these. The graph runs at the last."""
    epochs: Count = 10
    batch: Annotated[int, msgspec.Meta(ge=2)] = 32
    learning_rate: Rate = 1e-3
    frozen_blocks: Whole = 0
    averaging: bool = False
    """Keep the running mean of the weights, and let the learning rate fall to a fifth instead of to 0."""


class Cnn(Finetuned, tag="cnn", frozen=True, kw_only=True):
    backbone: str
    balance: Share = 0.6
    """0 draws classes as they come, 1 draws them equally often."""
    consistency: Weight = 1.0
    """The weight of the loss between two processings of one view, at the last size."""
    mixup: Share = 0.0
    """The share of views that are blended with another picture, and its label."""
    conditions: Weight = 1.0
    """Scales how often views get hair, ink, glare, a tint, a lens's rim or more distance."""
    distillation: Share = 0.0
    """The share of its loss that is against the teacher's soft labels."""
    crop: Whole = 0
    """The side of the central square that it sees, in pixels of the input. 0 is the whole frame."""
    head_filters: Whole = 0
    """Of a 3x3 convolution ahead of the pooling."""
    pooling: Literal["mean", "max"] = "mean"
    head_units: tuple[Count, ...] = ()
    """Of the dense layers between the pooling and the last."""

    @property
    def backbones(self) -> tuple[str, ...]:
        return (self.backbone,)


class Gate(Cnn, tag="gate", frozen=True, kw_only=True):
    name: Name = "gate"
    backbone: str = "mobilenetv4_small"
    sizes: Sizes = (128,)
    epochs: Count = 4
    learning_rate: Rate = 5e-4
    frozen_blocks: Whole = 1
    consistency: Weight = 0.0


class Segmenter(Finetuned, tag="segmenter", frozen=True, kw_only=True):
    name: Name = "segmenter"
    backbones: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] = ("mobilenetv4_small",)
    sizes: Sizes = (128,)
    epochs: Count = 5
    learning_rate: Rate = 1.5e-3


class Features(Trained, tag="features", frozen=True, kw_only=True):
    """Features that are computed once, a selection of them, and classifiers that are averaged."""

    descriptors: Descriptors = ()
    backbones: tuple[str, ...] = ()
    sizes: Annotated[tuple[Side, ...], msgspec.Meta(min_length=1, max_length=1)] = (INPUT_SIZE,)
    views: Count = 16_000
    """How many varied pictures it learns from, and at most four of each."""
    select: Selection = "all"
    features: Count = 72
    population: Annotated[int, msgspec.Meta(ge=4)] = 40
    generations: Count = 60
    classifiers: Learners = ("linear",)
    trees: Count = 40
    hidden_units: Count = 96
    hidden_layers: Count = 1
    megabytes: Rate = 1.0
    """The forest and the SVM are sized to fit in this together."""

    def __post_init__(self) -> None:
        if not self.descriptors and not self.backbones:
            raise ValueError(f"{self.name} needs descriptors or backbones")


class Handcrafted(Features, tag="handcrafted", frozen=True, kw_only=True):
    descriptors: Descriptors = ("regions",)
    select: Selection = "genetic"
    classifiers: Learners = ("forest", "svm", "mlp")


class Teacher(Settings, frozen=True, kw_only=True):
    """A large network of timm's, fine-tuned on the same pictures, whose soft labels members learn from."""

    model: str = "tf_efficientnetv2_s.in21k_ft_in1k"
    pretrained: bool = True
    epochs: Count = 8
    batch: Annotated[int, msgspec.Meta(ge=2)] = 32
    learning_rate: Rate = 3e-4
    views: Count = 8
    """How many augmented views it labels, for each training picture on average."""
    temperature: Rate = 2.0
    balance: Share = 0.5
    mixup: Share = 0.0
    conditions: Weight = 1.0

    @property
    def name(self) -> str:
        return "teacher"


Member = Cnn | Features | Handcrafted


class Recipe(Settings, frozen=True):
    members: Annotated[tuple[Member, ...], msgspec.Meta(min_length=1)]
    gate: Gate = Gate()
    segmenter: Segmenter | None = None
    teacher: Teacher | None = None
    input_size: Side = INPUT_SIZE
    """The side of the square that the runner makes of a picture. Each graph resizes or crops it."""
    vote: Literal["max", "soft", "weighted"] = "max"
    ties: Literal["confidence", "best", "random"] = "confidence"
    priors: dict[str, Rate] = {}
    """By class, how much it weighs in the calibrated probabilities. A class that is not named weighs 1."""
    binary: bool = False
    """Learn benign against malignant, whatever the data's classes."""
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0

    @property
    def graphs(self) -> tuple[Member | Segmenter, ...]:
        """The segmenter is first, because members may need it."""
        return (*filter(None, [self.segmenter]), *self.members, self.gate)

    @property
    def cuts_out(self) -> bool:
        return any(member.segmented for member in self.members)

    def __post_init__(self) -> None:
        reserved = [*RESERVED, *([self.teacher.name] if self.teacher else [])]
        names = [member.name for member in self.members] + reserved
        if len(set(names)) < len(names):
            raise ValueError(f"members need different names, and none may be {', '.join(reserved)}")
        for helper in filter(None, [self.gate, self.segmenter]):
            if helper.name != helper.kind or helper.segmented or helper.head_only:
                raise ValueError(f"the {helper.kind} takes none of name, segmented and head_only")
        if self.gate.filters:
            raise ValueError("the gate judges the picture as it is, and takes no filters")
        if self.cuts_out and not self.segmenter:
            raise ValueError("a member is segmented, but there is no [segmenter]")
        for cnn in (graph for graph in self.graphs if isinstance(graph, Cnn)):
            if cnn.distillation and (not self.teacher or cnn is self.gate):
                raise ValueError(f"{cnn.name} has distillation, which is for members and needs a [teacher]")
            if cnn.crop and not 32 <= cnn.crop <= self.input_size:
                raise ValueError(f"{cnn.name} needs a crop from 32 to the input_size, {self.input_size}")


def load_recipe(
    source: str | Recipe, epochs: int | None = None, changes: Mapping[str, str] | None = None
) -> Recipe:
    """From a built-in one's name, a TOML file or a recipe. `epochs` sets the members', and caps others'."""
    built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    name = source if isinstance(source, str) else "of the starting run"
    try:
        if isinstance(source, str):
            text = built_in.get(name, Path(name)).read_text(encoding="utf-8-sig")
            source = msgspec.convert(tomllib.loads(text), Recipe)
        document = msgspec.to_builtins(source)
        for graph in _graphs(document):
            if epochs and "epochs" in graph:
                graph["epochs"] = min(epochs, graph["epochs"]) if graph["name"] in RESERVED else epochs
        for place, value in (changes or {}).items():
            _change(document, place, value)
        return msgspec.convert(document, Recipe)
    except OSError as error:
        raise SkinedgeError(
            f"cannot read the recipe {name} ({error.strerror}): expected a TOML file or one of "
            f"{', '.join(sorted(built_in))}"
        ) from error
    except (ValueError, msgspec.ValidationError) as error:
        changed = ", as --set changes it," * bool(changes)
        raise SkinedgeError(
            f"the recipe {name}{changed} is wrong: {error}. docs/recipes.md lists the keys and their values"
        ) from error


def _graphs(document: dict[str, Any]) -> list[dict[str, Any]]:
    return [*document["members"], *filter(None, [document["gate"], document["segmenter"]])]


def _change(document: dict[str, Any], place: str, text: str) -> None:
    """`place` is KEY, for every table that has it, or NAME.KEY. `text` is TOML, or bare words with commas."""
    name, _, key = place.strip().rpartition(".")
    tables = [t for t in (document, *_graphs(document)) if key in t and name in ("", t.get("name"))]
    if name in ("teacher", "priors"):
        document[name] = document[name] or {}
        document[name].setdefault(key, None)
        tables = [document[name]]
    if not tables:
        raise ValueError(f"it has no {place} to set")

    def parsed(word: str) -> Any:
        try:
            return tomllib.loads(f"value = {word}")["value"]
        except ValueError:
            return word.strip()

    for table in tables:
        listed = isinstance(table[key], tuple | list)
        table[key] = (
            [parsed(word) for word in text.strip("[] ").split(",") if word] if listed else parsed(text)
        )
