# From the repository's root:
#   docker build -f docker/Dockerfile -t patchspark .
#   docker build -f docker/Dockerfile -t patchspark-airflow --target airflow .
# Add --build-arg EXTRAS=aspect for the aspect verbs.

FROM python:3.11-slim-bookworm AS base

# Debian drops a version from its mirrors once it is superseded, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home patchspark

ARG EXTRAS=""
WORKDIR /opt/patchspark
COPY pyproject.toml README.md LICENSE* ./
COPY patchspark patchspark
RUN python -m venv venv \
    && venv/bin/pip install --no-cache-dir ".${EXTRAS:+[$EXTRAS]}" \
    && rm -r patchspark
COPY jobs jobs
COPY conf conf

ENV PATH=/opt/patchspark/venv/bin:$PATH \
    SPARK_HOME=/opt/patchspark/venv/lib/python3.11/site-packages/pyspark \
    PYSPARK_PYTHON=/opt/patchspark/venv/bin/python


FROM base AS airflow

# Its own environment, last on the path: its pyspark-client must not hide the real PySpark.
RUN python -m venv /opt/airflow \
    && /opt/airflow/bin/pip install --no-cache-dir -r jobs/requirements-airflow.txt \
    && install -d -o patchspark /home/patchspark/airflow
ENV PATH=$PATH:/opt/airflow/bin \
    AIRFLOW_HOME=/home/patchspark/airflow \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/patchspark/jobs \
    AIRFLOW__CORE__LOAD_EXAMPLES=false
USER 1000
WORKDIR /home/patchspark
ENTRYPOINT ["tini", "--", "airflow"]
CMD ["standalone"]


FROM base AS patchspark

USER 1000
WORKDIR /home/patchspark
ENTRYPOINT ["tini", "--"]
CMD ["patchspark", "--help"]
