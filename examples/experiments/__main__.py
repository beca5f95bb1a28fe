"""Rebuild a table of the results page, with `neurocrf search` and `neurocrf compare`. From the repository's root:

    python -m examples.experiments TABLE --data FOLDER [--results FOLDER]

It prints the table, and resumes if it was stopped. docs/results.md says which files the data folder must hold.
`publish` trains nothing: it writes the results pages and the model cards from the committed runs.
"""

import argparse
import logging
from pathlib import Path

from examples.experiments.commands import Commands
from examples.experiments.publish import ROOT, TABLES, publish
from hf_neurocrf import NeuroCRFError

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("table", choices=[*TABLES, "publish"])
parser.add_argument("--data", type=Path, default=Path("data"))
parser.add_argument("--results", type=Path, default=Path("runs/experiments"), help="Ours are in benchmarks/results.")
parser.add_argument("--jobs", type=int, help="Runs at once.")
args = parser.parse_args()

if args.table == "publish":
    for path, text in publish().items():
        (ROOT / path).write_text(text, encoding="utf-8")
else:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("hf_neurocrf").setLevel(logging.INFO)
    try:
        TABLES[args.table].run(Commands(args.data, args.results, args.jobs))
    except NeuroCRFError as error:
        parser.exit(1, f"error: {error}\n")
    print(TABLES[args.table].render(args.results))
