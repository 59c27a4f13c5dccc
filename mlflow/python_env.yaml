# Used unless `mlflow run` is given `--env-manager local`. MLflow installs from a temporary folder,
# so set TREEWRIGHT_SOURCE to the absolute path of this checkout.
python: "3.11"
build_dependencies:
  - pip
dependencies:
  - -c ${TREEWRIGHT_SOURCE}/constraints.txt
  - ${TREEWRIGHT_SOURCE}
