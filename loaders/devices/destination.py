"""Where a Loader's batches go. A GPU is chosen and opened only when the first epoch starts."""

import torch

from loaders.devices import streams
from loaders.devices.transfer import Uploader
from loaders.errors import warn


class Destination:
    """The accelerator that a Loader sends its batches to.

    Scripts often make their loaders before each rank has called `torch.cuda.set_device`, so a plain
    "cuda" cannot be given its index at once.
    """

    def __init__(self, name: str, channels_last: bool, decodes: bool) -> None:
        # A GPU that was set already is kept, since the epoch may start in another thread.
        gpu = streams.chosen_gpu() if name == "cuda" else 0
        self._name = f"cuda:{gpu}" if gpu else name
        self._channels_last = channels_last
        self._decodes = decodes
        self._took_gpu_0_by_default = False
        self.uploader: Uploader | None = None
        """The uploader, once the first epoch has opened the device."""

    @property
    def gpu(self) -> int | None:
        """The index of the GPU, once it is known."""
        where = torch.device(self._name)
        return where.index if where.type == "cuda" else None

    def open(self) -> Uploader:
        """Gives the device's uploader, as each epoch starts. The first call opens the device."""
        if self._name == "cuda":
            self._name = f"cuda:{streams.chosen_gpu()}"
            self._took_gpu_0_by_default = self._name == "cuda:0"
        elif self._took_gpu_0_by_default:
            self._warn_if_gpu_changed()
        if self.uploader is None:
            device = streams.open_device(self._name)
            self.uploader = Uploader(device, self._channels_last, self._decodes)
        return self.uploader

    def _warn_if_gpu_changed(self) -> None:
        """Warns, once, if the script has set another GPU since the loader took GPU 0."""
        gpu = streams.chosen_gpu()
        if gpu:
            self._took_gpu_0_by_default = False
            warn(
                "The loader's batches go to cuda:0, which was the current GPU in its first epoch, "
                f"but now cuda:{gpu} is current. Call torch.cuda.set_device before taking a batch, "
                f"or pass device='cuda:{gpu}'."
            )
