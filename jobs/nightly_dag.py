"""
### Keep a patchspark corpus, its standing search, its list of copies and its model up to date

Every task is one `spark-submit` to the Airflow connection `patchspark`. A task leaves its summary
in `run.json` in its folder below `results`, where the next night's run reads what it needs.

A parameter's default comes from the variable `PATCHSPARK_<NAME>` in the environment.
"""

import os
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Connection, Context, Param, chain
from airflow.sdk.exceptions import AirflowSkipException

CONNECTION = "patchspark"
NAMESPACE = "spark.kubernetes.namespace"
# A relative path would mean something else on each machine.
PATH = {"type": "string", "pattern": "^(/|hdfs://|s3://|file://)"}

Params = Mapping[str, Any]


def setting(name: str, default: str) -> str:
    return os.environ.get(f"PATCHSPARK_{name.upper()}") or default


def paths(name: str, default: str, description: str) -> Param:
    listed = setting(name, default).splitlines()
    return Param(listed, description, type="array", items=PATH, minItems=1)


def number(name: str, default: int, description: str) -> Param:
    return Param(int(setting(name, str(default))), description, type="integer", minimum=0)


PARAMS = {
    "sources": paths("sources", "hdfs:///patchspark/inbox", "Folders, archives or lists of URLs"),
    "queries": paths("queries", "hdfs:///patchspark/queries", "The standing job's images"),
    "corpus": Param(setting("corpus", "hdfs:///patchspark/corpus"), "The corpus", **PATH),
    "results": Param(setting("results", "hdfs:///patchspark/results"), "For all output", **PATH),
    "job": Param(setting("job", "search"), "The standing job", enum=["search", "audit"]),
    "config": Param(
        setting("config", "") or None,
        "A TOML file of options for every task",
        **PATH | {"type": ["string", "null"]},
    ),
    "dedup_days": number("dedup_days", 0, "List the copies every N days; 0 never does"),
    "compact_days": number("compact_days", 7, "Compact every N days; 0 never does"),
    "retrain_after": number("retrain_after", 0, "Retrain once N images are new; 0 never does"),
}


def output(params: Params, name: str) -> str:
    return f"{params['results'].rstrip('/')}/{name}"


def skip_unless_due(params: Params, period: str, day: datetime) -> None:
    if not params[period] or day.toordinal() % params[period]:
        raise AirflowSkipException(f"Not today: {period} is {params[period]}.")


def ingest(params: Params, day: datetime) -> list[str]:
    return ["collect", *params["sources"], "--output", output(params, "ingest"), "--overwrite"]


def standing_job(params: Params, day: datetime) -> list[str]:
    folder = output(params, params["job"])
    since = ["--since", folder] if params["job"] == "search" else []
    return [params["job"], *params["queries"], "--output", folder, "--overwrite", *since]


def dedup(params: Params, day: datetime) -> list[str]:
    skip_unless_due(params, "dedup_days", day)
    folder = output(params, "dedup")
    return ["dedup", "--output", folder, "--overwrite", "--since", folder]


def compact(params: Params, day: datetime) -> list[str]:
    skip_unless_due(params, "compact_days", day)
    return ["compact"]


def retrain(params: Params, day: datetime) -> list[str]:
    if not params["retrain_after"]:
        raise AirflowSkipException("Retraining is off: set retrain_after.")
    options = ["--output", output(params, "aspect"), "--min-new", str(params["retrain_after"])]
    return ["aspect", "refresh", *options, "--overwrite"]


def spark_defaults(file: str | None) -> dict[str, str]:
    """The settings that spark-submit will read: from `file`, or else from Spark's own."""
    folder = os.environ.get("SPARK_CONF_DIR") or Path(os.environ.get("SPARK_HOME", ""), "conf")
    path = Path(file or Path(folder, "spark-defaults.conf"))
    text = path.read_text(errors="replace") if file or path.exists() else ""
    return dict(re.findall(r"^[ \t]*(spark\.[\w.]+)[ \t=:]+(\S+)", text, re.MULTILINE))


class PatchsparkOperator(SparkSubmitOperator):
    """Submits the words that `command` makes of the parameters. No shell sees them."""

    def __init__(self, *, command: Callable[[Params, datetime], list[str]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.command = command

    def execute(self, context: Context) -> None:
        params = context["params"]
        words = self.command(params, context.get("logical_date") or context["dag_run"].run_after)
        config = ["--config", params["config"]] if params["config"] else []
        self.application_args = [*words, "--corpus", params["corpus"], *config]
        # Fails if the connection is missing, where Spark's hook would quietly fall back to YARN.
        extra = Connection.get(CONNECTION).extra_dejson
        # The hook does not read Spark's files. Unless it is told these, it misses a Kubernetes
        # driver's failure, and cannot stop a job that runs in cluster mode.
        defaults = spark_defaults(self.properties_file)
        mode = extra.get("deploy-mode") or defaults.get("spark.submit.deployMode", "client")
        self._deploy_mode = mode
        if not extra.get("namespace") and NAMESPACE in defaults:
            self.conf = {NAMESPACE: defaults[NAMESPACE]}
        super().execute(context)

    def on_kill(self) -> None:
        """The operator would ask YARN's web service, whose address it lacks, and leave the job."""
        if self._hook:
            self._hook.on_kill()


with DAG(
    "patchspark_nightly",
    schedule="@daily",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    params=PARAMS,
    default_args={
        "retries": int(setting("retries", "2")),
        "retry_delay": timedelta(minutes=5),
        "trigger_rule": "none_failed",
    },
    doc_md=__doc__,
    tags=["patchspark"],
) as dag:
    tasks = [
        PatchsparkOperator(
            task_id=command.__name__,
            command=command,
            name=f"patchspark-{command.__name__.replace('_', '-')}",
            conn_id=CONNECTION,
            application=setting(
                "application", str(Path(__file__).resolve().with_name("submit.py"))
            ),
            properties_file=setting("spark_defaults", "") or None,
            durable=False,  # A retry submits afresh, and patchspark itself resumes.
        )
        for command in (ingest, standing_job, dedup, compact, retrain)
    ]
    # In a line, so that compaction never deletes a file that a search is reading.
    chain(*tasks)
