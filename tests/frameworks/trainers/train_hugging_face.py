"""Hugging Face's Trainer with a tiny Llama. It resumes from its last checkpoint.

With `TRAINING_SAVE_STEPS` it saves that often, into `checkpoints`. Each save writes for
`TRAINING_SAVE_SECONDS`, and the file `saving` exists meanwhile.
"""

import course  # isort: skip
import os
from pathlib import Path

import torch
import torch_course
import transformers
from transformers.trainer_utils import get_last_checkpoint

SAVE_STEPS = int(os.environ.get("TRAINING_SAVE_STEPS", 0))


class Llama(transformers.LlamaForCausalLM):
    def save_pretrained(self, directory, **options):
        super().save_pretrained(directory, **options)
        course.note("saving", str(directory))
        seconds = float(os.environ.get("TRAINING_SAVE_SECONDS", 0))
        course.write_slowly(Path(directory, "ballast"), seconds)
        (course.DIRECTORY / "saving").unlink()


class Course(transformers.TrainerCallback):
    def on_step_begin(self, args, state, control, model, **_):
        torch_course.before_step(state.global_step, model)


output = course.DIRECTORY / "checkpoints"
output.mkdir(exist_ok=True)
arguments = transformers.TrainingArguments(
    output,
    use_cpu=True,
    max_steps=course.STEPS,
    per_device_train_batch_size=2,
    dataloader_num_workers=1,
    save_strategy="steps" if SAVE_STEPS else "no",
    save_steps=SAVE_STEPS or 1,
    ddp_find_unused_parameters=False,
    disable_tqdm=True,
    report_to=[],
)
torch.manual_seed(0)
config = transformers.LlamaConfig(
    vocab_size=32, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2
)
trainer = transformers.Trainer(
    Llama(config), arguments, train_dataset=torch_course.Samples(), callbacks=[Course()]
)
trainer.remove_callback(transformers.PrinterCallback)  # It prints the time that the run took.
trainer.train(resume_from_checkpoint=get_last_checkpoint(output))
torch_course.finish(trainer.model)
trainer.accelerator.end_training()
