"""A method as a short TOML file: its members, their settings and the vote."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from skinedge.errors import SkinedgeError

Count = Annotated[int, msgspec.Meta(ge=1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")]
Side = Annotated[int, msgspec.Meta(ge=32, le=224, multiple_of=32)]
Sizes = Annotated[tuple[Side, ...], msgspec.Meta(min_length=1)]
Whole = Annotated[int, msgspec.Meta(ge=0)]
Rate = Annotated[float, msgspec.Meta(gt=0)]
Weight = Annotated[float, msgspec.Meta(ge=0)]

INPUT_SIZE = 224
RESERVED = ("decode", "total", "ensemble", "vote")  # For timings and files.
BUILT_IN = Path(__file__).parent / "recipes"


class Settings(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    pass


class Trained(Settings, tag_field="kind", frozen=True, kw_only=True):
    name: Name

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Cnn(Trained, tag="cnn", frozen=True, kw_only=True):
    backbone: str
    sizes: Sizes = (INPUT_SIZE,)
    """The steps are shared equally among these. The member runs at the last."""
    epochs: Count = 10
    batch: Annotated[int, msgspec.Meta(ge=2)] = 32
    learning_rate: Rate = 1e-3
    frozen_blocks: Whole = 0
    balance: Share = 0.6
    """0 draws classes as they come, 1 draws them equally often."""
    consistency: Weight = 1.0
    """The weight of the loss between two processings of one view, at the last size."""
    mixup: Share = 0.0
    """The share of views that are blended with another picture, and its label."""
    averaging: bool = False
    """Keep the running mean of the weights, and let the learning rate fall to a fifth instead of to 0."""
    pretrained: bool = True


class Handcrafted(Trained, tag="handcrafted", frozen=True, kw_only=True):
    features: Annotated[int, msgspec.Meta(ge=1, le=400)] = 72
    population: Annotated[int, msgspec.Meta(ge=4)] = 40
    generations: Count = 60
    trees: Count = 40
    hidden_units: Count = 96


class Gate(Cnn, tag="gate", frozen=True, kw_only=True):
    name: Name = "gate"
    backbone: str = "mobilenetv4_small"
    sizes: Sizes = (128,)
    epochs: Count = 4
    learning_rate: Rate = 5e-4
    frozen_blocks: Whole = 1
    consistency: Weight = 0.0


Member = Cnn | Handcrafted


class Recipe(Settings, frozen=True):
    members: Annotated[tuple[Member, ...], msgspec.Meta(min_length=1)]
    gate: Gate = Gate()
    vote: Literal["max", "soft", "weighted"] = "max"
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0

    @property
    def graphs(self) -> tuple[Member, ...]:
        return (*self.members, self.gate)

    def __post_init__(self) -> None:
        names = [settings.name for settings in self.graphs] + list(RESERVED)
        if len(set(names)) < len(names) or self.gate.name != "gate":
            raise ValueError(f"members need different names, and none may be gate, {', '.join(RESERVED)}")


def load_recipe(name: str, epochs: int | None = None) -> Recipe:
    """A built-in recipe by name, or a TOML file. `epochs` replaces the members', and caps the gate's."""
    built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    try:
        text = built_in.get(name, Path(name)).read_text(encoding="utf-8-sig")
        recipe = msgspec.convert(tomllib.loads(text), Recipe)
    except OSError as error:
        raise SkinedgeError(
            f"cannot read the recipe {name} ({error.strerror}): expected a TOML file or one of "
            f"{', '.join(sorted(built_in))}"
        ) from error
    except (ValueError, msgspec.ValidationError) as error:
        raise SkinedgeError(f"the recipe {name} is wrong: {error}") from error
    if epochs is None:
        return recipe
    members = (msgspec.structs.replace(m, epochs=epochs) if isinstance(m, Cnn) else m for m in recipe.members)
    gate = msgspec.structs.replace(recipe.gate, epochs=min(epochs, recipe.gate.epochs))
    return msgspec.structs.replace(recipe, members=tuple(members), gate=gate)
