"""Running a model on crops, for its predictions or for its features."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from loaders import LoaderError
from loaders.imaging import to_array
from loaders.transforms import Normalize

Model = Callable[[torch.Tensor], torch.Tensor]
DEFAULT_BACKBONE = "resnet18.a1_in1k"
"""It is small enough to see several thousand crops on two cores within the check's time."""
_IMAGENET = Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_BATCH_SIZE = 16


def normalize_in(transforms: Sequence[Any]) -> Normalize:
    """The Normalize among the transforms, or else ImageNet's."""
    return next((step for step in transforms if isinstance(step, Normalize)), _IMAGENET)


def run_model(model: Model, images: list[Image.Image], normalize: Normalize) -> torch.Tensor:
    """Gives a model's output for images of one size. A torch module is in eval mode meanwhile."""
    # Batches get the device and the dtype of this tensor.
    example = torch.zeros(0)
    if isinstance(model, torch.nn.Module):
        example = next(model.parameters(), example)
    mean = torch.tensor(normalize.mean)
    std = torch.tensor(normalize.std)
    outputs = []
    with _evaluating(model), torch.inference_mode():
        for start in range(0, len(images), _BATCH_SIZE):
            group = images[start : start + _BATCH_SIZE]
            pixels = torch.from_numpy(np.stack([to_array(image) for image in group]))
            batch = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)
            outputs.append(model(batch.to(example)))
        return torch.cat([getattr(output, "logits", output) for output in outputs])


@contextlib.contextmanager
def _evaluating(model: Model) -> Iterator[None]:
    modules = list(model.modules()) if isinstance(model, torch.nn.Module) else []
    were_training = [module.training for module in modules]
    try:
        for module in modules:
            module.training = False
        yield
    finally:
        for module, was_training in zip(modules, were_training, strict=True):
            module.training = was_training


class Backbone(NamedTuple):
    """A model that turns crops into features."""

    name: str
    model: Model
    normalize: Normalize
    input_size: tuple[int, int] | None = None
    """The width and height that a fetched backbone needs. The user's model takes their crops."""

    @classmethod
    def of(cls, model: Model | str | None, val_transforms: Sequence[Any]) -> "Backbone":
        """Takes the user's model, or fetches the pretrained one of this name."""
        if model is None or isinstance(model, str):
            return cls._fetch(model or DEFAULT_BACKBONE)
        if not callable(model):
            raise LoaderError(f"model must be a torch module or a timm name, not {model!r:.60}.")
        return cls(f"your {type(model).__name__}", model, normalize_in(val_transforms))

    @classmethod
    def _fetch(cls, name: str) -> "Backbone":
        try:
            import timm
        except ImportError:
            raise LoaderError(
                f"Fetching {name} needs timm. Run `pip install timm`, or pass your own model."
            ) from None
        try:
            model: Any = timm.create_model(name, pretrained=True, num_classes=0)
        except Exception as error:
            raise LoaderError(
                f"timm could not fetch the pretrained model {name!r}: {error}. Check the name and "
                "the network, or pass your own model."
            ) from error
        config = model.pretrained_cfg
        _, height, width = config["input_size"]
        model = model.to("cuda" if torch.cuda.is_available() else "cpu")
        model = model.to(memory_format=torch.channels_last)
        return cls(name, model, Normalize(config["mean"], config["std"]), (width, height))

    def features(self, crops: list[Image.Image]) -> np.ndarray:
        """Gives a row for each crop: what the model's classifier gets, or else its output."""
        if size := self.input_size:
            crops = [crop.convert("RGB").resize(size, Image.Resampling.BILINEAR) for crop in crops]
        try:
            with self._inputs_of_last_linear() as taken:
                output = run_model(self.model, crops, self.normalize)
            is_classifier = taken and sum(scores.numel() for _, scores in taken) == output.numel()
            if is_classifier:
                output = torch.cat([features for features, _ in taken])
            if output.ndim == 4:  # A feature map.
                output = output.mean((2, 3))
            features: np.ndarray = output.reshape(len(crops), -1).float().cpu().numpy()
        except Exception as error:
            raise LoaderError(
                f"model must map a batch of images to class scores or features: {error!r}"
            ) from error
        if not np.isfinite(features).all():
            raise LoaderError("The model gives features that are not finite.")
        return features

    @contextlib.contextmanager
    def _inputs_of_last_linear(self) -> Iterator[list[tuple[torch.Tensor, torch.Tensor]]]:
        """Collects the input and the output of each call of the model's last linear layer."""
        taken: list[tuple[torch.Tensor, torch.Tensor]] = []
        modules = self.model.modules() if isinstance(self.model, torch.nn.Module) else ()
        layers = [module for module in modules if isinstance(module, torch.nn.Linear)]
        with contextlib.ExitStack() as hooks:
            for layer in layers[-1:]:
                hook = layer.register_forward_hook(lambda _, ins, out: taken.append((ins[0], out)))
                hooks.callback(hook.remove)
            yield taken
