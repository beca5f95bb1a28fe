"""Gather the pages of the manual's site in build/pages: those of `docs/`, some other files, and the reference."""

import html
import posixpath
import re
import shutil
from functools import partial
from pathlib import Path

import typer.main

from hf_neurocrf.cli import app

ROOT = Path(__file__).parent.parent
PAGES = ROOT / "build/pages"
MOVED = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}
MOVED |= {f"docs/{path.name}": path.name for path in ROOT.glob("docs/*")}
EXAMPLES = {f"examples/{path.name}": f"example-{path.stem}.md" for path in ROOT.glob("examples/*.py")}
RETURNED = ["tags.scoring.Scores", "labelling.auditing.Suspect", "training.train.TrainingResult"]
RETURNED += ["runtime.redaction.redactor.Redacted", "runtime.redaction.miss_rate.ChosenThreshold"]
RETURNED += ["tags.statistics.Statistics", "tags.calibration.Calibration"]
CODE = r"```[\s\S]*?```|`[^`]+`"  # which is matched too, so that nothing inside it is taken for a link
LINK = re.compile(CODE + r"|(!?)\[([^\]]+)\]\((?!https?:|#)([^)#]+)(#[^)]*)?\)")


def moved_link(source: str, link: re.Match) -> str:
    """Point a link, which is written for the repository, at its page. A file that has no page is only named."""
    image, text, target, anchor = link.groups("")
    if not target:
        return link[0]
    path = posixpath.normpath(posixpath.join(posixpath.dirname(source), target))
    if not (ROOT / path).exists():
        raise SystemExit(f"{source} links to {path}, which does not exist")
    page = (MOVED | EXAMPLES).get(path)
    return f"{image}[{text}]({page}{anchor})" if page else text


def api_page() -> str:
    """Describe the names and methods that the tests hold as released, and the records that those return."""
    members: dict[str, list[str]] = {}
    for line in (ROOT / "tests/released_api.txt").read_text().splitlines():
        module, _, name = line.partition(": ")[0].rpartition(":")
        owner, *member = name.split(".")
        if not line.startswith("neurocrf "):
            members.setdefault(f"{module}.{owner}".lstrip("."), []).extend(member)
    chosen = "::: hf_neurocrf.{}\n    options:\n      inherited_members: true\n      members: {}"
    entries = [chosen.format(name, names or "false") for name, names in members.items()]
    return "\n\n".join(["# Python API", *entries, *(f"::: hf_neurocrf.{name}" for name in RETURNED)])


def options_page() -> str:
    lines = ["# Options"]
    for name, command in typer.main.get_command(app).commands.items():
        lines += [f"\n## neurocrf {name}\n", html.escape(command.help), "\n| Option | Meaning | Default |\n|-|-|-|"]
        for each in command.params:
            names = [each.name.upper()] if each.param_type_name == "argument" else each.opts + each.secondary_opts
            default = "required" if each.required else "" if each.default in (None, False) else f"`{each.default}`"
            spelt = "<br>".join(f'<code style="white-space:nowrap">{spelling}</code>' for spelling in names)
            lines.append(f"| {spelt} | {html.escape(each.help or '').replace('|', '&#124;')} | {default} |")
    return "\n".join(lines)


shutil.rmtree(PAGES, ignore_errors=True)
PAGES.mkdir(parents=True)
pages = {"api.md": api_page(), "options.md": options_page()}
for source, page in EXAMPLES.items():
    pages[page] = f"# {source}\n\n```python\n{(ROOT / source).read_text('utf-8')}```"
for source, page in MOVED.items():
    if page.endswith(".md"):
        pages[page] = LINK.sub(partial(moved_link, source), (ROOT / source).read_text("utf-8"))
    else:
        shutil.copy(ROOT / source, PAGES)
for page, text in pages.items():
    (PAGES / page).write_text(text, "utf-8")
