"""Where a Loader's batches go. A GPU is chosen and opened only when the first epoch starts."""

from loaders.devices import streams
from loaders.devices.transfer import Uploader
from loaders.errors import warn


class Destination:
    """A device that is not the CPU.

    Scripts often make their loaders before each rank has called `torch.cuda.set_device`, so a
    plain "cuda" cannot be given its index at once.
    """

    def __init__(self, name: str, channels_last: bool, decodes: bool) -> None:
        # A GPU that was set already is kept, since the epoch may start in another thread.
        gpu = streams.chosen_gpu() if name == "cuda" else 0
        self._name = f"cuda:{gpu}" if gpu else name
        self._channels_last = channels_last
        self._decodes = decodes
        self._took_gpu_0_by_default = False
        self.uploader: Uploader | None = None
        """None until the first epoch."""

    def open(self) -> Uploader:
        """Called as each epoch starts."""
        if self._name == "cuda":
            self._name = f"cuda:{streams.chosen_gpu()}"
            self._took_gpu_0_by_default = self._name == "cuda:0"
        elif self._took_gpu_0_by_default and (gpu := streams.chosen_gpu()):
            self._took_gpu_0_by_default = False
            warn(
                f"The loader's batches go to cuda:0, which was current in its first epoch, and now "
                f"cuda:{gpu} is. Call torch.cuda.set_device before taking a batch, or pass "
                f"device='cuda:{gpu}'."
            )
        if self.uploader is None:
            device = streams.open_device(self._name)
            self.uploader = Uploader(device, self._channels_last, self._decodes)
        return self.uploader
