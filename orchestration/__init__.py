"""The run config, Ray Train, Ray Tune, and MLflow tracking and registry."""
