"""MLflow runs, model logging, model loading and champion promotion."""
