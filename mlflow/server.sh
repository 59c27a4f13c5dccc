#!/bin/sh
# A tracking server for a team. Clients need only MLFLOW_TRACKING_URI: models pass through the server.
#
#   STORE=postgresql+psycopg2://mlflow@db/mlflow ARTIFACTS=s3://bucket/mlflow mlflow/server.sh [options of `mlflow server`]
#
# It has no log-in, so it listens on loopback. Reach it through an SSH tunnel or a proxy that authenticates.
set -eu

# Passed in the environment, where other users cannot read a password as they can a command line.
export MLFLOW_BACKEND_STORE_URI="${STORE:?set STORE to a database URI, such as postgresql+psycopg2://mlflow@db/mlflow}"
export MLFLOW_ARTIFACTS_DESTINATION="${ARTIFACTS:?set ARTIFACTS to a folder or a URI, such as s3://bucket/mlflow}"

export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' MLFLOW_DISABLE_AGENT_HINT=1
export MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false

exec mlflow server --host 127.0.0.1 --workers 1 "$@"
