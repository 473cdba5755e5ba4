# One image for Airflow and Spark, so that the driver and the workers run the same Python and the same code.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 recsys \
    && install --directory --owner recsys /opt/venv /opt/airflow /data

USER recsys
ENV PATH=/opt/venv/bin:$PATH PYSPARK_PYTHON=/opt/venv/bin/python AIRFLOW_HOME=/opt/airflow
WORKDIR /opt/recsys-spark
COPY --chown=recsys . .
RUN python -m venv /opt/venv \
    && pip install --no-cache-dir --constraint requirements.txt ".[airflow]" apache-airflow-providers-postgres \
    && python -m recsys_spark.runtime

ENTRYPOINT ["tini", "--"]
