"""What the plug-ins for voice frameworks share."""

import importlib.util
import os
from pathlib import Path
from typing import Any, Literal, TypeAlias

from runnel.blocking import Client, Stream
from runnel.errors import InvalidArgumentError
from runnel.local.model import LocalModel, load
from runnel.values import Model, Result, TensorSpec

ModelSource: TypeAlias = str | os.PathLike[str] | LocalModel
"""A path to load; a model that is loaded, which many calls can share; or a name on a server."""


class VoiceModel:
    """A pipeline, here or on a server, and the one of its outputs that a plug-in reads."""

    def __init__(
        self,
        source: ModelSource,
        client: Client | None,
        recipe: str | None,
        content: Literal["rows", "audio"],
    ) -> None:
        if recipe and (client is not None or isinstance(source, LocalModel)):
            raise TypeError("`recipe` is for loading a file, and this model is loaded already")
        self._place: Client | LocalModel
        if client is None:
            if not isinstance(source, LocalModel):
                source = load(source, recipe=recipe) if recipe else load(source)
            self._place = source
            self.description = self._place.describe()
        elif isinstance(source, str):
            self._place, self.description = client, client.describe(source)
        else:
            raise TypeError("with `client`, give the model's name on the server")
        self.remote = client is not None
        self.sample_rate = self.description.sample_rate or 0
        self.output = _find_output(self.description, content)

    def open(self, sample_rate: int, channels: int = 1) -> Stream:
        """For 16-bit PCM, which is what both frameworks carry."""
        audio: dict[str, Any] = {"sample_rate": sample_rate, "channels": channels}
        if isinstance(self._place, LocalModel):
            return self._place.stream(encoding="pcm16", **audio)
        return self._place.stream(self.description.name, encoding="pcm16", **audio)

    def samples_in(self, results: list[Result], channels: int) -> bytes:
        """The pipeline's one channel, repeated in each."""
        name = self.output.name
        return b"".join(result[name].repeat(channels).tobytes() for result in results)

    def probabilities_in(self, results: list[Result]) -> list[float]:
        name = self.output.name
        return [each for result in results for each in result.outputs[name].ravel().tolist()]


def detector(
    source: ModelSource | None,
    client: Client | None,
    bundled: tuple[str, str],
) -> VoiceModel:
    """With no `source`, takes the framework's own Silero: `bundled` is a package and its file."""
    if source is None:
        if client is not None:
            raise TypeError("with `client`, give the model's name on the server")
        source = _file_in_package(*bundled)
    is_file = client is None and not isinstance(source, LocalModel)
    is_onnx = is_file and str(source).lower().endswith(".onnx")
    return VoiceModel(source, client, "silero-vad" if is_onnx else None, "rows")


def _file_in_package(package: str, name: str) -> Path:
    try:
        spec = importlib.util.find_spec(package)
    except ModuleNotFoundError:
        spec = None
    for folder in (spec and spec.submodule_search_locations) or []:
        if (path := Path(folder, name)).exists():
            return path
    raise InvalidArgumentError(f"give the path of silero_vad.onnx; found no {package} with a copy")


def _find_output(model: Model, content: Literal["rows", "audio"]) -> TensorSpec:
    for spec in model.outputs:
        if spec.content == content and all(size == 1 for size in spec.shape[1:]):
            return spec
    wanted, recipe = {
        "rows": ("one probability for each window", "silero-vad"),
        "audio": ("audio", "gtcrn"),
    }[content]
    raise InvalidArgumentError(
        f'model {model.name!r} is no pipeline that gives {wanted}; use a recipe, such as "{recipe}"'
    )
