"""timm's ImageNet weights, from huggingface.co or from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file

from skinedge.errors import SkinedgeError

from ..storage import Arrays


def file(name: str, folder: Path | None) -> Path:
    if folder is not None:
        choices = [folder / f"{name}.safetensors", folder / name / "model.safetensors"]
        for path in choices:
            if path.is_file():
                return path
        raise SkinedgeError(f"no weights for timm/{name}: expected {choices[0]} or {choices[1]}")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(f"timm/{name}", "model.safetensors"))
    except Exception as error:  # The hub's client passes on whatever its HTTP library raises.
        raise SkinedgeError(
            f"cannot download timm/{name} from huggingface.co ({error}). Save its model.safetensors "
            f"as DIR/{name}.safetensors and pass --weights DIR"
        ) from error


@contextmanager
def weights(name: str, folder: Path | None) -> Iterator[Arrays]:
    """The published arrays. A name or shape that does not fit, while they are used, is told as the file's."""
    path = file(name, folder)
    try:
        yield load_file(path)
    except (SafetensorError, KeyError, ValueError) as error:
        raise SkinedgeError(f"{path} does not hold the weights of timm/{name}: {error}") from error
