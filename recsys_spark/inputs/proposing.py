"""For `init` alone: guesses what each file holds, from its name, its columns' names and its first rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from recsys_spark.inputs.head import natural_type
from recsys_spark.inputs.sniffing import Sample, is_time, time_formats
from recsys_spark.location import Location

_SYNONYMS = {
    "user": "user u uid customer client member account visitor reviewer listener reader shopper",
    "item": "item iid product movie film book song track article game video business sku asin isbn",
    "category": "category genre department",
    "rating": "rating star score grade overall book_rating user_rating",
    "weight": "weight count play play_count click quantity qty strength trust trust_value",
    "time": "time timestamp ts date datetime created created_at rated_at event_time order_date unix_review_time",
    "label": "label title name",
    "truster": "truster trustor follower source from src",
    "trustee": "trustee followee followed following friend target to dst",
}
_MEANING = {word: meaning for meaning, words in _SYNONYMS.items() for word in words.split()}
_LINKS = {"category", "brand", "tag", "author", "artist", "actor", "director", "city", "publisher"}
"""Columns of a catalogue that are worth a relation."""
_SOCIAL = re.compile(r"trust|follow|friend|social", re.IGNORECASE)
_RATING_LEVELS = 21


@dataclass
class Proposal:
    table: str
    """Its name in the pipeline file, or nothing for a file that is left out."""
    path: str
    settings: dict[str, Any] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


def propose(samples: list[Sample]) -> list[Proposal]:
    """One proposal for each table. Where several files fit one table, the one with ratings or the first wins."""
    found = [proposal for sample in samples for proposal in _proposals_for(_named(sample))]
    chosen: dict[str, Proposal] = {}
    for proposal in sorted(found, key=_precedence):
        if proposal.table and chosen.setdefault(proposal.table, proposal) is not proposal:
            taken = f"[{proposal.table}] is already {Location.of(chosen[proposal.table].path).name}"
            proposal.remarks = [f"{taken}; a glob reads several files as one"]
            proposal.table = ""
    types = {proposal.settings.get(end) for proposal in chosen.values() for end in ("source", "target")}
    types |= {"user", "item"} if "ratings" in chosen else {"user"} if "trust" in chosen else set()
    for proposal in found:
        if proposal.table.startswith("nodes.") and proposal.table.removeprefix("nodes.") not in types:
            proposal.table, proposal.remarks = "", ["it looks like a catalogue, but no other file has its ids"]
    order = ["ratings", "trust", "relations", "nodes", ""]
    return sorted(found, key=lambda proposal: order.index(proposal.table.partition(".")[0]))


def _precedence(proposal: Proposal) -> tuple[bool, bool]:
    has_rating = any(remark.startswith("rating:") for remark in proposal.remarks)
    return not has_rating, Location.of(proposal.path).name.lower().startswith(("test", "valid"))


def _meaning(name: str) -> str:
    """userId, "Customer ID" and users all mean user. A word with no synonym means itself."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    word = re.sub(r"(?<=.)_(ids?|key|no|number)$", "", "_".join(words))
    singular = re.sub(r"(?<!s)s$", "", re.sub(r"ies$", "y", word))
    for form in (word, word.removesuffix("s"), singular, word.removesuffix("id")):
        if form in _MEANING:
            return _MEANING[form]
    return "label" if words[1:] and words[-1] in ("name", "title") else singular


def _stem(sample: Sample) -> str:
    return Location.of(sample.path).name.partition(".")[0]


def _is_key(cells: list[str]) -> bool:
    return len(set(cells)) >= 0.99 * len(cells)


def _named(sample: Sample) -> Sample:
    """Give names to the columns of a file that has no header."""
    if sample.has_names:
        return sample
    columns = list(sample.columns.values())
    kinds = [natural_type(cells, sample.settings.get("decimal", ".")) for cells in columns]
    words = [_meaning(word) for word in re.findall(r"[^\W\d_]+", _stem(sample))] or ["item"]
    value = "weight"
    if _SOCIAL.search(_stem(sample)):
        names = ["truster", "trustee"]
    elif len(words) == 2 and "rating" not in words and words[0] != words[1]:
        names, value = words, "rating" if words == ["user", "item"] else "weight"
    elif "rating" not in words and _is_key(columns[0]) and kinds[:2] == ["double", "string"]:
        names = [words[0], "label"] + (["category"] if "|" in "".join(columns[2] if columns[2:] else []) else [])
    else:
        names, value = ["user", "item"], "rating"
    rest = range(len(names), len(columns))
    roles = {next((index for index in rest if is_time(columns[index])), None): "time"}
    numbers = [index for index in rest if index not in roles and kinds[index] == "double"]
    if numbers and "label" not in names:
        levels = {index: len(set(columns[index])) for index in numbers}
        index = min(numbers, key=lambda index: (levels[index] == 1, levels[index]))
        roles[index] = value if levels[index] <= _RATING_LEVELS else "weight"
    names += [roles.get(index, f"column{index + 1}") for index in rest]
    return Sample(sample.path, sample.settings | {"names": names}, dict(zip(names, columns, strict=True)), False)


def _proposals_for(sample: Sample) -> Iterator[Proposal]:
    by_meaning: dict[str, str] = {}
    for name in sample.columns:
        by_meaning.setdefault(_meaning(name), name)
    if "id" in by_meaning and not {"user", "item"} & by_meaning.keys():
        by_meaning = {_meaning(_stem(sample)): by_meaning["id"], **by_meaning}
    by_meaning.pop("id", None)
    values = [by_meaning.get(role) for role in ("rating", "weight", "time")]
    others = {meaning: name for meaning, name in by_meaning.items() if name not in values and meaning}
    subject = next((meaning for meaning in ("item", "user", *others) if meaning in others), None)
    links = [meaning for meaning in others if meaning in _LINKS and meaning != subject]

    if {"user", "item"} <= others.keys():
        yield _pairs(sample, "ratings", {"user": others["user"], "item": others["item"]}, by_meaning)
        dated = {"time": by_meaning["time"]} if "time" in by_meaning else {}
        yield from (_relation(sample, "item", link, others, dated) for link in links)
    elif "trustee" in others and (truster := others.get("truster") or others.get("user")):
        yield _pairs(sample, "trust", {"truster": truster, "trustee": others["trustee"]}, by_meaning)
    elif _SOCIAL.search(_stem(sample)) and len(sample.columns) > 1:
        yield _pairs(sample, "trust", dict(zip(("truster", "trustee"), sample.columns, strict=False)), by_meaning)
    elif subject and len(others) == 2 and "label" not in others and (links or not _is_attribute(sample, others)):
        yield _relation(sample, subject, next(other for other in others if other != subject), others, by_meaning)
    elif subject and ((is_catalogue := _is_key(sample.columns[others[subject]])) or links):
        yield from (_relation(sample, subject, link, others, {}) for link in links)
        yield from [_nodes(sample, subject, others)] if is_catalogue else []
    else:
        remark = f"nothing shows what its columns are ({', '.join(sample.columns)}); add it by hand"
        yield Proposal("", sample.path, remarks=[remark])


def _is_attribute(sample: Sample, columns: dict[str, str]) -> bool:
    """Whether the second of two columns describes the first, rather than naming other nodes."""
    key, value = (sample.columns[name] for name in columns.values())
    has_fractions = natural_type(value, ".") == "double" and any("." in cell for cell in value)
    return _is_key(key) and (has_fractions or natural_type(value, ".") == "boolean")


def _pairs(sample: Sample, table: str, ends: dict[str, str], by_meaning: dict[str, str]) -> Proposal:
    roles = ["rating" if table == "ratings" and "rating" in by_meaning else "weight", "time"]
    columns = ends | {role: by_meaning[role] for role in roles if role in by_meaning}
    proposal = Proposal(table, sample.path, dict(sample.settings))
    proposal.remarks = [f"{role}: {name}, such as {_examples(sample, name)}" for role, name in columns.items()]
    if not sample.has_names:
        proposal.remarks.append("The file has no header, so check these names.")
    formats = time_formats(sample.columns[columns["time"]]) if "time" in columns else []
    if len(formats) == 1:
        proposal.settings["time_format"] = formats[0]
    elif formats:
        choices = " or ".join(f'time_format = "{pattern}"' for pattern in formats)
        proposal.remarks.append(f"The dates are ambiguous. Add {choices}.")
    ids = [sample.columns[name] for name in ends.values()]
    if any(cells and all(re.fullmatch(r"\d+[.,]0", cell) for cell in cells) for cells in ids):
        proposal.settings["ids"] = "numbers"

    mapping = {role: name for role, name in columns.items() if name.lower() != role}
    # A catalogue's `weight` is the product's, and would otherwise be taken for the link's.
    idle = {name.lower() for name in sample.columns if name not in columns.values()}
    mapping |= {role: "" for role in {*roles, "weight"} & idle if role not in columns}
    proposal.settings |= {"columns": mapping} if mapping else {}
    return proposal


def _relation(sample: Sample, source: str, target: str, ids: dict[str, str], values: dict[str, str]) -> Proposal:
    name = target if source == "item" else f"{source}_{target}"
    proposal = _pairs(sample, f"relations.{name}", {source: ids[source], target: ids[target]}, values)
    proposal.settings = {"source": source, "target": target, **proposal.settings}
    cells = sample.columns[ids[target]]
    marks = ["|", *([";", ","] if ids[target].lower().endswith("s") and not "".join(cells).startswith("[") else [])]
    if split := next((mark for mark in marks if sum(mark in cell for cell in cells) > len(cells) / 20), None):
        proposal.settings["split"] = split
    elif any("|" in cell for cell in cells):
        proposal.settings["ids"] = "text"
    return proposal


def _nodes(sample: Sample, node_type: str, by_meaning: dict[str, str]) -> Proposal:
    key, settings = by_meaning[node_type], dict(sample.settings)
    settings |= {"columns": {"id": key}} if key.lower() not in (node_type, "id") else {}
    settings |= {"label": by_meaning["label"]} if "label" in by_meaning else {}
    remarks = [f"{node_type}: {key}, such as {_examples(sample, key)}"]
    remarks += ["Only the items in this file are recommended."] if node_type == "item" else []
    return Proposal(f"nodes.{node_type}", sample.path, settings, remarks)


def _examples(sample: Sample, name: str) -> str:
    return ", ".join(cell[:24] for cell in list(dict.fromkeys(sample.columns[name]))[:3])
