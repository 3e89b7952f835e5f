"""MLflow, as a view of the runs that the files record."""
