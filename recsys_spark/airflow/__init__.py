"""Runs pipelines under Airflow: `dags.pipeline_dags` for whole DAGs, `tasks.pipeline_tasks` for a task group."""
