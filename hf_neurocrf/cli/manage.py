"""The commands that take a model somewhere else: upgrade, push and export."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hf_neurocrf.cli import options
from hf_neurocrf.cli.evaluate import read_for_model
from hf_neurocrf.cli.rule_options import RuleOptions
from hf_neurocrf.cli.sources import Source
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import check_new_file
from hf_neurocrf.hub.loading import loading
from hf_neurocrf.hub.saving import check_new_folder, sole_writer, staged
from hf_neurocrf.text.splitting import Splitting


def upgrade(
    text: options.TextOptions,
    source: Source,
    model: Annotated[str, Argument(help="The folder or Hub id of a fine-tuned tagger, with or without pytorch-crf.")],
    output: options.Output,
    head: Annotated[str, Option(help="The new head: low-rank or full-rank.")] = "low-rank",
    validation: Annotated[list[str] | None, options.data_option("Labelled data to fit a temperature on.")] = None,
    constrained: options.Constrained = None,
    revision: options.Revision = None,
) -> None:
    """Turn a softmax tagger into a constrained CRF, or take over one made with pytorch-crf, with no training.

    Here --scheme is that of the model's labels. The scheme of any validation data is recognised.
    """
    scheme, source = source.scheme, replace(source, scheme=None)
    if not validation and source != Source():
        raise NeuroCRFError("the options that read data are for --validation: give that too, or leave them out")
    from hf_neurocrf.inference.tagger import Tagger
    from hf_neurocrf.inference.temperature import calibrate
    from hf_neurocrf.models.description import describe
    from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
    from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
    from hf_neurocrf.training.fitting.checkpoints import check_output
    from hf_neurocrf.training.run_card import with_temperature

    check_output(output, run=None)
    Splitting().overruled(**asdict(text))  # so that a bad option is refused before the model is loaded
    with loading(model):
        hub: dict[str, Any] = {"revision": revision or "main", "trust_remote_code": False}
        crf = NeuroCRFForTokenClassification.from_token_classifier(
            model, head=head, scheme=scheme, constrained=constrained, **hub
        )
        tokenizer = NeuroCRFTokenizer.from_encoder_pretrained(model, **hub)
    tokenizer.splitting = tokenizer.splitting_for(crf.config).overruled(**asdict(text))
    card = describe(crf.config, output.resolve().name)
    if validation:
        tagger = Tagger(crf, tokenizer)
        sentences, data_scheme, _ = read_for_model(source, validation, tagger)
        card = with_temperature(card, calibrate(tagger, sentences, data_scheme))
    with sole_writer(output):
        check_output(output, run=None)
        with staged(output) as folder:
            card.write(folder)
            crf.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
    print(f"saved a {head} CRF with {crf.config.num_labels} {crf.config.scheme} labels in {output}")


def push(
    folder: Annotated[Path, Argument(help="The folder of a saved model.")],
    repo: Annotated[str, Argument(help="The Hub id, such as my-name/my-tagger.")],
    private: Annotated[bool, Option("--private", help="If the repository is new, make it private.")] = False,
    public: Annotated[
        bool, Option("--public", help="Publish the model, even if it holds training words or a gazetteer.")
    ] = False,
    revision: Annotated[str | None, Option(help="The branch to commit to.")] = None,
) -> None:
    """Upload a model and its card to the Hub, and print the commit's id.

    A model that holds training words or a gazetteer, as every small encoder does, is private unless you say --public.
    """
    from hf_neurocrf.hub.push import push_folder

    if private and public:
        raise NeuroCRFError("give --private or --public, not both")
    print(push_folder(folder, repo, False if public else private or None, revision, None, way_to_publish="--public"))


def export(
    rule_options: RuleOptions,
    model: options.Model,
    output: Annotated[Path, Option(help="The new .onnx file, or with --bundle the new folder.")],
    bundle: Annotated[
        bool, Option("--bundle", help="Write a folder that tags raw text with neither torch nor Transformers.")
    ] = False,
    int8: Annotated[
        bool, Option("--int8", help="Quantise a transformer's bundle: smaller, faster, less exact.")
    ] = False,
    revision: options.Revision = None,
) -> None:
    """Write a model as a bundle to serve, or as one ONNX graph with Viterbi decoding inside."""
    if int8 and not bundle:
        raise NeuroCRFError("--int8 is for a bundle: give --bundle too")
    if (rules := rule_options.rules()) and not bundle:
        raise NeuroCRFError("an ONNX graph cannot hold rules, which a bundle can: give --bundle too")
    (check_new_folder if bundle else check_new_file)(output)
    from hf_neurocrf.export.bundling import export_bundle
    from hf_neurocrf.export.onnx_graph import export_onnx
    from hf_neurocrf.inference.tagger import Tagger

    tagger = Tagger.from_pretrained(model, revision=revision)
    if bundle:
        export_bundle(tagger.model, tagger.tokenizer, output, int8, rules)
    else:
        export_onnx(tagger.model, tagger.tokenizer, output)
    print(f"wrote {output}")
