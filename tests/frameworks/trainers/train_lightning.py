"""Lightning, which starts a pod's other workers itself. It prints nothing while it trains."""

import course  # isort: skip
import os

import lightning
import torch
import torch_course


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = torch_course.Regression()

    def on_train_batch_start(self, batch, index):
        torch_course.before_step(self.global_step, self.model)

    def training_step(self, batch):
        return self.model(**batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


lightning.seed_everything(0, verbose=False)
module = Module()
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=int(os.environ["GPUS"]),
    max_steps=course.STEPS,
    logger=False,
    enable_checkpointing=False,
    enable_model_summary=False,
    enable_progress_bar=False,
)
trainer.fit(module, torch_course.loader())
torch_course.finish(module)
