"""Which option stands for which Python argument, so that a message raised below `cli` can show the option."""

from typing import Any

# Arguments whose option has another name.
_RENAMED = {
    "Columns(word=...)": "--word-column",
    "Columns(word=NAME)": "--text-column",
    "Columns(tag=...)": "--tag-column",
    "Columns(extra=...)": "--pos-column or --extra-column",
    "Columns(sentence=...)": "--sentence-column",
    "Columns(unknown_tag=...)": "--unknown-tag",
    "Columns(unknown_tag='')": "--unknown-tag ''",
    "on_error='skip'": "--on-error skip",
    "header=True": "--header",
    "context=False": "--no-context",
    "format='tsv'": "--input-format tsv",
    "format='jsonl'": "--input-format jsonl",
    "quotes=False": "--no-quotes",
    "private=False": "--public",
    "hub_private_repo=False": "--hub-private-repo false",
    "predicted": "--predicted-column",
}
# Fields of TrainingArguments that messages name. Typer does not know them, since they are parsed after it.
_OF_TRAINER = (
    "dataloader_drop_last",
    "eval_accumulation_steps",
    "gradient_accumulation_steps",
    "hub_model_id",
    "learning_rate",
    "max_steps",
    "metric_for_best_model",
    "output_dir",
    "per_device_eval_batch_size",
    "per_device_train_batch_size",
    "push_to_hub",
    "resume_from_checkpoint",
    "train_sampling_strategy",
    "weight_decay",
)


def option_names(app: Any, command: str) -> dict[str, str]:
    """Return a command's options, keyed by the Python arguments that they stand for. `app` is the group of commands."""
    command = "train" if command == "compare" else command  # whose options it passes on
    names = {parameter.name: parameter.opts[0] for parameter in app.commands[command].params}
    names = {name: option for name, option in names.items() if option.startswith("--")}
    names |= {f"ranges[{name.removesuffix('_range')!r}]": names[name] for name in names if name.endswith("_range")}
    return names | _RENAMED | {name: f"--{name.replace('_', '-')}" for name in _OF_TRAINER}
