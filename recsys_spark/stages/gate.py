"""Decides whether a run may go live. A check fails only on a change that is both large and beyond noise."""

from collections.abc import Iterator
from datetime import UTC, timedelta
from math import hypot, sqrt
from typing import Literal

from pydantic import BaseModel

from recsys_spark.config.operations import GateSettings
from recsys_spark.config.pipeline import Pipeline
from recsys_spark.errors import Refused
from recsys_spark.stages.manifest import ListHealth, Manifest
from recsys_spark.stages.records import Records

_ENOUGH_USERS = 30
"""A standard error from fewer users is itself mostly noise."""


class Check(BaseModel):
    """One entry of `gate.json`."""

    subject: str
    finding: str
    setting: str
    """What to change in the pipeline file to make this check stricter or looser."""
    outcome: Literal["passed", "warned", "failed"]


def judge(pipeline: Pipeline, new: Records, live: Records | None) -> list[Check]:
    assert new.manifest is not None
    checks = list(_input_checks(pipeline, new.manifest, live.manifest if live else None))
    for name, health in new.lists.items():
        before = live.lists.get(name) if live else None
        checks += _list_checks(pipeline.gate, f"list {name}", health, before)
        checks += _quality_checks(pipeline.gate, name, new, live if before else None)
    return checks


def enforce(checks: list[Check]) -> None:
    if failed := [check for check in checks if check.outcome == "failed"]:
        findings = "; ".join(f"{check.subject}: {check.finding} ({check.setting})" for check in failed)
        raise Refused(f"the gate refused this run: {findings}. Pass --force to publish it anyway")


def _check(subject: str, finding: str, setting: str, fails: bool) -> Check:
    return Check(subject=subject, finding=finding, setting=setting, outcome="failed" if fails else "passed")


def _fell(gate: GateSettings, count: int, before: int, least_share: float) -> bool:
    """A count of independent events has a standard error of its square root."""
    return count < least_share * before and before - count > gate.standard_errors * sqrt(before)


def _rose(gate: GateSettings, rise: float, count: int, most: float) -> bool:
    """A share among n has a standard error of at most 0.5 / √n."""
    return rise > max(most, gate.standard_errors * 0.5 / sqrt(count))


def _input_checks(pipeline: Pipeline, new: Manifest, live: Manifest | None) -> Iterator[Check]:
    gate = pipeline.gate
    for name, found in new.inputs.items():
        subject = f"input {name}"
        if live and name in live.inputs:
            before = live.inputs[name].rows
            finding = f"{found.rows:,} rows, against {before:,} in the live release"
            yield _check(subject, finding, "gate.min_volume", _fell(gate, found.rows, before, gate.min_volume))
            if gate.max_volume:
                yield _check(subject, finding, "gate.max_volume", _fell(gate, before, found.rows, 1 / gate.max_volume))

            read = max(1, found.rows + found.rejected)
            share, usual = (
                found.rejected / read,
                live.inputs[name].rejected / max(1, before + live.inputs[name].rejected),
            )
            finding = f"{share:.1%} of rows were rejected, against {usual:.1%}"
            yield _check(
                subject, finding, "gate.max_rejects_rise", _rose(gate, share - usual, read, gate.max_rejects_rise)
            )

        if name in pipeline.inputs and (max_age := pipeline.inputs[name].max_age):
            if found.newest is None:
                yield _check(subject, "its age is not known, so it needs a time column", "max_age", fails=True)
            else:
                age = new.as_of - found.newest.replace(tzinfo=found.newest.tzinfo or UTC)
                finding = f"its newest data is {_span(age)} old, and may be {_span(max_age)}"
                yield _check(subject, finding, "max_age", age > max_age)


def _list_checks(gate: GateSettings, subject: str, new: ListHealth, live: ListHealth | None) -> Iterator[Check]:
    if live is None:
        finding = f"serves {new.served:,} of {new.users:,} users"
        yield _check(subject, finding, "gate.min_served", _fell(gate, new.served, new.users, gate.min_served))
        return
    finding = f"serves {new.served:,} users, against {live.served:,} in the live release"
    yield _check(subject, finding, "gate.min_volume", _fell(gate, new.served, live.served, gate.min_volume))
    if not (new.rows and live.rows):
        return

    shares = {"of lists are short": (new.short / new.users, live.short / live.users)}
    # Models differ widely in these two, and evaluation may rightly choose another model tonight.
    if new.model == live.model:
        shares["of rows are fallbacks"] = (new.fallback_rows / new.rows, live.fallback_rows / live.rows)
        finding = f"holds {new.distinct_items:,} distinct items, against {live.distinct_items:,}"
        narrowed = _fell(gate, new.distinct_items, live.distinct_items, gate.min_variety)
        yield _check(subject, finding, "gate.min_variety", narrowed)
    for what, (share, before) in shares.items():
        finding = f"{share:.0%} {what}, against {before:.0%}"
        yield _check(
            subject, finding, "gate.max_list_change", _rose(gate, share - before, new.users, gate.max_list_change)
        )


def _quality_checks(gate: GateSettings, name: str, new: Records, live: Records | None) -> Iterator[Check]:
    subject, model = f"list {name}", new.lists[name].model
    if gate.beat_popular and (gain := new.metric(model, "ndcg_gain")):
        finding = f"the nDCG of {model} differs from popularity's by {gain.value:+.4f} ± {gain.stderr or 0:.4f}"
        check = _check(subject, finding, "gate.beat_popular", _trails_popular(gate, name, new))
        # A refusal helps only if it leaves something better live.
        if check.outcome == "failed" and (live is None or _trails_popular(gate, name, live)):
            check.outcome = "warned"
        yield check

    if not (live and live.evaluation and new.evaluation and live.evaluation.k == new.evaluation.k):
        return
    ndcg, before = new.metric(model, "ndcg"), live.metric(live.lists[name].model, "ndcg")
    if ndcg and before and ndcg.stderr is not None and before.stderr is not None:
        noise = gate.standard_errors * hypot(ndcg.stderr, before.stderr)
        fell = ndcg.value < gate.min_quality * before.value and before.value - ndcg.value > noise
        finding = f"nDCG is {ndcg.value:.4f} ± {ndcg.stderr:.4f}, against {before.value:.4f} in the live release"
        yield _check(subject, finding, "gate.min_quality", fell and min(ndcg.users, before.users) >= _ENOUGH_USERS)


def _trails_popular(gate: GateSettings, name: str, records: Records) -> bool:
    gain = records.metric(records.lists[name].model, "ndcg_gain")
    if gain is None or gain.stderr is None or gain.users < _ENOUGH_USERS:
        return False
    return gain.value < -gate.standard_errors * gain.stderr


def _span(time: timedelta) -> str:
    hours = max(0, time / timedelta(hours=1))
    return f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:.1f} days"
