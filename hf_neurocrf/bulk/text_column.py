"""Which column holds the text, and which columns tagging adds."""

from collections.abc import Collection, Sequence

from hf_neurocrf.corpus.roles import Role, named_column
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.names import TEXT_NAMES
from hf_neurocrf.messages import argument, quoted, shortened, unless_hidden

TEXT, ENTITIES, N_BEST = "text", "entities", "n_best"


def find_text_column(names: Sequence[str], chosen: int | str | None, place: str) -> str:
    """Return the name of the column that was chosen, by name or by number from 1, or else of one with a usual name."""
    if chosen is not None and str(chosen) in names:
        return str(chosen)
    index = named_column(Role("text", "text_column=...", chosen, TEXT_NAMES), names, place)
    if index is None:
        raise NeuroCRFError(
            f"{place}: there is no column {chosen or TEXT!r} among {unless_hidden(shortened(', '.join(names)))}: "
            f"name the column of texts with {argument('text_column=...')}, or add a header if the file has none"
        )
    return names[index]


def check_distinct(names: Sequence[str], place: str) -> None:
    """Raise if two columns have one name, since a record could then keep only one of them."""
    for index, name in enumerate(names):
        if (first := names.index(name)) < index:
            raise NeuroCRFError(
                f"{place}: columns {first + 1} and {index + 1} are both called {quoted(name)}: rename one"
            )


def check_unused(added: Sequence[str], names: Collection[str], place: str) -> None:
    """Raise if one of the columns that tagging adds would overwrite one of `names`."""
    for name in added:
        if name in names:
            remedy = "rename it" if name == N_BEST else f"name the new one with {argument('entities_column=...')}"
            raise NeuroCRFError(f"{place}: there is a column {name!r} already: {remedy}")
