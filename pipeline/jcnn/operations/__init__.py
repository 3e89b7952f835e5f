"""Projects and their MLflow store."""
