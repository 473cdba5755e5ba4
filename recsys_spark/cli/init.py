"""Look at your files and write a pipeline file for them."""

import re
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

from recsys_spark.errors import InputError
from recsys_spark.inputs.proposing import Proposal, propose
from recsys_spark.inputs.sniffing import sample_of
from recsys_spark.location import Location

_TOP = """\
# Guessed by `recsys-spark init`: read it through, then run `recsys-spark check` on it.
# Relative paths start at this file's folder. With no [models], they are chosen from the data.
warehouse = "warehouse"
"""
_LISTS = """\
[lists.default]
k = 10
# where = "item.in_stock"    # a condition on the columns of [nodes.item]
"""
_HINTS = {
    "ratings": '# liked = "rating >= 4"      # by default the top quarter of the scale, or every event',
    "trust": "# symmetric = true           # for friendships that are listed one way only",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="ratings or events, trust, relations, catalogues")
    parser.add_argument("--out", type=Path, default=Path("pipeline.toml"), help="default: pipeline.toml")
    parser.add_argument("--force", action="store_true", help="replace that file if it exists")


def execute(arguments: Namespace) -> None:
    from recsys_spark.cli.terminal import print_table

    out: Path = arguments.out
    if out.exists() and not arguments.force:
        raise InputError(f"{out} exists; pass --force to replace it, or --out for another name")
    proposals = propose([sample_of(str(Location.of(file))) for file in dict.fromkeys(arguments.files)])
    if not any(proposal.table for proposal in proposals):
        cure = "name them user and item, or write the pipeline file by hand"
        raise InputError(f"{proposals[0].path}: {proposals[0].remarks[0].partition(';')[0]}; {cure}")

    sections = [_TOP, *("\n".join([*_lines(proposal, out.resolve().parent), ""]) for proposal in proposals)]
    sections += [_LISTS] if proposals[0].table == "ratings" else []
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text("\n".join(sections), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}") from None
    rows = [(Location(one.path).name, one.table or "left out", "; ".join(one.remarks)) for one in proposals]
    print_table(f"Wrote {out}", ["file", "read as", "columns"], rows)
    print(f"Next: recsys-spark check {shlex.quote(str(out))}")


def _lines(proposal: Proposal, folder: Path) -> Iterator[str]:
    from recsys_spark.cli.terminal import printable

    path = proposal.path.removeprefix(f"{folder}/")
    if not proposal.table:
        yield f"# {printable(path)} is left out here: {printable(proposal.remarks[0])}"
        return
    yield f"[{'.'.join(map(_key, proposal.table.split('.')))}]"
    yield from (f"# {printable(remark)}" for remark in proposal.remarks)
    yield from (f"{key} = {_value(value)}" for key, value in {"path": path, **proposal.settings}.items())
    if proposal.table in _HINTS:
        yield _HINTS[proposal.table]


def _key(key: str) -> str:
    return key if re.fullmatch(r"\w+", key, re.ASCII) else _value(key)


def _value(value: Any) -> str:
    """TOML on one line."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_value(entry)}' for key, entry in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return tomli_w.dumps({"_": value}).removeprefix("_ = ").strip().replace("\t", "\\t").replace("${", "$${")
