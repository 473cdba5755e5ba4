"""Say what is live, what became of recent runs, and how to resume those that did not finish."""

import argparse
import shlex

from recsys_spark.cli.options import add_pipeline, pipeline_of
from recsys_spark.location import Location


def configure(parser: argparse.ArgumentParser) -> None:
    add_pipeline(parser)
    parser.add_argument("--last", type=int, default=10, metavar="N", help="how many runs to list (default: 10)")
    parser.add_argument("--json", action="store_true", help="print every run as JSON, for monitoring")


def execute(arguments: argparse.Namespace) -> None:
    from recsys_spark.cli.terminal import print_json, print_table, printable
    from recsys_spark.secrets import redact
    from recsys_spark.warehouse.layout import report_file, require_warehouse, run_folders
    from recsys_spark.warehouse.releases import Releases
    from recsys_spark.warehouse.undo import restorable

    warehouse = Location.of(pipeline_of(arguments).warehouse)
    require_warehouse(warehouse)
    releases = Releases(warehouse)
    live, history = releases.live, list(releases)
    folders = {folder.name: folder for folder in run_folders(warehouse)}
    unfinished = [run_id for run_id in folders if releases.get(run_id) is None]
    kept = [release.run_id for release in restorable(releases)]
    if arguments.json:
        runs = [release.model_dump(mode="json") for release in history]
        print_json({"live": live.run_id if live else None, "kept": kept, "unfinished": unfinished, "runs": runs})
        return

    target = [str(arguments.file), *(["--warehouse", arguments.warehouse] if arguments.warehouse else [])]

    def command(name: str, *options: str) -> str:
        return shlex.join(["recsys-spark", name, *target, *options])

    rows = [
        (one.run_id, f"{one.as_of:%Y-%m-%d %H:%M}", one.status, "yes" if one.run_id in kept else "", one.reason)
        for one in history[::-1][: max(0, arguments.last)]
    ]
    title = f"Live: {live.run_id}, as of {live.as_of:%Y-%m-%d %H:%M} UTC" if live else "Nothing is live."
    print_table(title, ["run", "as of (UTC)", "status", "kept", "reason"], rows)

    advice = []
    if live and live.held:
        advice.append(f"The live release is held. To let runs publish again: {command('rollback', '--lift-hold')}")
    for one in history:
        resume = command("run", "--run-id", one.run_id)
        if one.status == "publishing":
            is_rollback = (folders[one.run_id] / "done" / "publish.json").exists()
            finish = command("rollback", "--to", one.run_id, *["--hold"] * one.held) if is_rollback else resume
            advice.append(f"{one.run_id} is going live, or was interrupted doing so. To finish: {finish}")
        elif one.run_id not in folders or (live and one.order < live.order):
            continue
        elif one.status == "failed":
            advice.append(f"{one.run_id} failed. To resume: {resume}")
        elif one.status == "refused":
            advice.append(f"{one.run_id} was refused. To publish it anyway: {resume} --force")
    for run_id in unfinished:
        done = ", ".join(file.name.removesuffix(".json") for file in (folders[run_id] / "done").children()) or "nothing"
        advice.append(
            f"{run_id} is running or was killed (done: {done}). To resume: {command('run', '--run-id', run_id)}"
        )
    if history and (report := report_file(warehouse, max(history, key=lambda one: one.started_at).run_id)).exists():
        advice.append(f"Latest report: {redact(str(report))}")
    for line in advice:
        print(printable(line))
