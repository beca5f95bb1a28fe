"""Fine-tune a CRF tagger on a dataset, with the flags of Transformers' own run_ner.py and one more, --head.

    python examples/run_ner.py --model_name_or_path distilbert/distilbert-base-uncased --dataset_name DATASET \\
        --output_dir runs/ner --do_train --do_eval --do_predict --head full-rank

--train_file, --validation_file and --test_file take JSON Lines or Parquet in place of a dataset's name. The model may
be an encoder or a saved NeuroCRF. Any field of TrainingArguments is a flag too, and a single .json argument holds all.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import datasets
from transformers import (
    AutoConfig,
    DataCollatorForTokenClassification,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
    set_seed,
)

from hf_neurocrf import (
    Columns,
    DatasetSentences,
    NeuroCRFConfig,
    NeuroCRFForTokenClassification,
    NeuroCRFTokenizer,
    encode_sentences,
    span_metrics,
)
from hf_neurocrf.tags.schemes import scheme_of_data


@dataclass
class Arguments:
    model_name_or_path: str
    head: str | None = None
    tokenizer_name: str | None = None
    cache_dir: str | None = None
    model_revision: str = "main"
    token: str | None = None
    task_name: str = "ner"  # the tags are in the column ner_tags, pos_tags and so on
    dataset_name: str | None = None
    dataset_config_name: str | None = None
    train_file: str | None = None
    validation_file: str | None = None
    test_file: str | None = None
    text_column_name: str | None = None
    label_column_name: str | None = None
    max_seq_length: int | None = None  # longer sentences are encoded in windows of this size, not cut
    max_train_samples: int | None = None
    max_eval_samples: int | None = None
    max_predict_samples: int | None = None
    return_entity_level_metrics: bool = False


def load_data(args: Arguments) -> dict[str, DatasetSentences]:
    files = {"train": args.train_file, "validation": args.validation_file, "test": args.test_file}
    files = {split: path for split, path in files.items() if path}
    if args.dataset_name:
        splits = datasets.load_dataset(
            args.dataset_name, args.dataset_config_name, cache_dir=args.cache_dir, token=args.token
        )
    elif files:
        kind = "parquet" if all(path.endswith(".parquet") for path in files.values()) else "json"
        splits = datasets.load_dataset(kind, data_files=files, cache_dir=args.cache_dir)
    else:
        sys.exit("give --dataset_name or --train_file")
    limits = {"train": args.max_train_samples, "validation": args.max_eval_samples, "test": args.max_predict_samples}
    data = {}
    for name in limits.keys() & splits.keys():
        by_task = f"{args.task_name}_tags"
        tags = args.label_column_name or (by_task if by_task in splits[name].column_names else None)
        data[name] = DatasetSentences(splits[name], Columns(args.text_column_name, tags))[: limits[name]]
    return data


def load_model(args: Arguments, data: dict[str, DatasetSentences]) -> tuple:
    name, hub = (
        args.model_name_or_path,
        {"cache_dir": args.cache_dir, "revision": args.model_revision, "token": args.token},
    )
    settings = {key: value for key, value in [("head", args.head), ("encoder_window", args.max_seq_length)] if value}
    tokenizer = NeuroCRFTokenizer.from_encoder_pretrained(args.tokenizer_name or name, **hub)
    tags = {tag for split in data.values() for sentence in split for tag in sentence.tags}
    if isinstance(AutoConfig.from_pretrained(name, **hub), NeuroCRFConfig):
        model = NeuroCRFForTokenClassification.from_pretrained(name, **hub)
        return model.extended(model.config.tag_scheme.complete_labels(tags), **settings), tokenizer
    scheme = scheme_of_data(sentence.tags for split in data.values() for sentence in split)
    labels = scheme.complete_labels(tags)
    return NeuroCRFForTokenClassification.from_encoder_pretrained(
        name, labels, scheme=scheme.name, **settings, **hub
    ), tokenizer


def main() -> None:
    parser = HfArgumentParser((Arguments, TrainingArguments))
    from_json = len(sys.argv) == 2 and sys.argv[1].endswith(".json")
    args, training = parser.parse_json_file(sys.argv[1]) if from_json else parser.parse_args_into_dataclasses()
    set_seed(training.seed)
    data = load_data(args)
    model, tokenizer = load_model(args, data)
    with training.main_process_first():
        features = {name: encode_sentences(split, tokenizer, model.config) for name, split in data.items()}

    trainer = Trainer(
        model=model,
        args=training,
        train_dataset=features.get("train"),
        eval_dataset=features.get("validation"),
        processing_class=tokenizer,
        data_collator=DataCollatorForTokenClassification(tokenizer),
        compute_metrics=span_metrics(model.config, by_type=args.return_entity_level_metrics),
    )

    def report(split: str, metrics: dict) -> None:
        trainer.log_metrics(split, metrics)
        trainer.save_metrics(split, metrics)

    if training.do_train:
        report("train", trainer.train(resume_from_checkpoint=training.resume_from_checkpoint).metrics)
        trainer.save_model()
    if training.do_eval:
        report("eval", trainer.evaluate())
    if training.do_predict:
        output = trainer.predict(features["test"], metric_key_prefix="predict")
        report("predict", output.metrics)
        if trainer.is_world_process_zero():
            labels = model.config.labels
            rows = zip(output.predictions.argmax(-1), output.label_ids, strict=True)
            lines = (" ".join(labels[index] for index in predicted[gold != -100]) + "\n" for predicted, gold in rows)
            Path(training.output_dir, "predictions.txt").write_text("".join(lines), "utf-8")
    if training.push_to_hub:
        trainer.push_to_hub(tasks="token-classification")


if __name__ == "__main__":
    main()
