import pytest

from tests.support import run_ranks

pytestmark = pytest.mark.slow

SCRIPT = """
import json, sys, lightning, torch, loaders
from loaders import transforms as T

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(3, 8), []

    def loader(self, **options):
        steps = [T.RandomResizedCrop(8), T.Normalize(0, 1)]
        fields = ["image", "label", "sample_index"]
        return loaders.Loader(
            sys.argv[1], 16, transforms=steps, fields=fields, indices=range(97), distributed=True,
            **options,
        )

    def train_dataloader(self):
        return self.loader(order="random")

    def val_dataloader(self):
        return self.loader()

    def training_step(self, batch, _):
        self.seen.append(["train", self.current_epoch, batch[2].tolist()])
        return torch.nn.functional.cross_entropy(self.layer(batch[0].mean((2, 3))), batch[1])

    def validation_step(self, batch, _):
        self.seen.append(["val", self.current_epoch, batch[2].tolist()])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

def fit(start=None, callbacks=()):
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", logger=False, max_epochs=3,
        num_sanity_val_steps=0, enable_progress_bar=False, callbacks=list(callbacks),
    )
    trainer.fit(model := Model(), ckpt_path=start)
    return model.seen

Saving = lightning.pytorch.callbacks.ModelCheckpoint
saving = [Saving(".", "{epoch}", save_top_k=-1)]
saving += [Saving(".", "{step}", save_top_k=-1, every_n_train_steps=6)]
runs = [fit(None, saving), fit("epoch=0.ckpt"), fit("step=6.ckpt")]
json.dump(runs, open(f"{torch.distributed.get_rank()}.json", "w"))
"""


def test_a_lightning_trainer_shares_epochs_among_ranks_and_resumes(records, tmp_path):
    ranks = run_ranks(SCRIPT, records, tmp_path, MASTER_ADDR="127.0.0.1")
    epochs = {}
    for phase, epoch, indices in ranks[0][0] + ranks[1][0]:
        epochs.setdefault((phase, epoch), []).extend(indices)
    assert [sorted(indices) for indices in epochs.values()] == [list(range(97))] * 6
    assert len({tuple(indices) for indices in epochs.values()}) == 4
    for runs in ranks:
        whole, *parts = ([step for step in run if step[0] == "train"] for run in runs)
        assert parts == [whole[4:], whole[6:]]
