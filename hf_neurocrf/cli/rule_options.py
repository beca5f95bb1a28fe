"""The options that give rules."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hf_neurocrf.cli.sources import names_in
from hf_neurocrf.corpus.gazetteer_files import read_gazetteer
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import showing_options

if TYPE_CHECKING:
    from hf_neurocrf.runtime.rules.rule_set import Rules


def _rule_option(help_text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=f"{help_text} Repeatable.", rich_help_panel="Rules", **settings)


@dataclass
class RuleOptions:
    """The options that become the arguments of `Rules`."""

    terms: Annotated[
        list[str] | None,
        _rule_option("A file of phrases, one on each line, that are always spans of a type.", metavar="TYPE=FILE"),
    ] = None
    patterns: Annotated[
        list[str] | None,
        _rule_option("A regular expression whose matches are spans of a type.", "--pattern", metavar="TYPE=REGEX"),
    ] = None
    never: Annotated[list[Path] | None, _rule_option("A file of phrases that are not spans.", metavar="FILE")] = None
    once: Annotated[list[str] | None, _rule_option("Types that occur at most once in a text.", metavar="TYPE,...")] = (
        None
    )
    rules_encoding: Annotated[str, Option(help="The text encoding of those files.", rich_help_panel="Rules")] = "utf-8"

    def rules(self) -> "Rules | None":
        """Read the files, and return the rules, or None if no option gives any."""
        from hf_neurocrf.runtime.rules.rule_set import Rules

        with showing_options({"encoding": "--rules-encoding"}):
            terms = read_terms(self.terms, self.rules_encoding)
            never = [phrase for file in self.never or () for phrase in read_gazetteer(file, self.rules_encoding)]
        once = [name for names in self.once or () for name in names_in(names)]
        given = terms, read_patterns(self.patterns), never, once
        return Rules(*given) if any(given) else None


def read_terms(options: list[str] | None, encoding: str) -> dict[str, list[str]]:
    """Return each type's terms, from the values of `--terms`."""
    files = _by_type(options, "--terms takes TYPE=FILE")
    return {kind: [term for file in own for term in read_gazetteer(file, encoding)] for kind, own in files.items()}


def read_patterns(options: list[str] | None) -> dict[str, list[str]]:
    """Return each type's patterns, from the values of `--pattern`."""
    return _by_type(options, "--pattern takes TYPE=REGEX")


def _by_type(given: list[str] | None, usage: str) -> dict[str, list[str]]:
    values = defaultdict(list)
    for option in given or ():
        kind, _, value = option.partition("=")
        if not (kind.strip() and value) or "(?" in kind:  # a bare pattern may have an = of its own
            raise NeuroCRFError(f"{usage}; got {option!r}")
        values[kind.strip()].append(value)
    return values
