"""A model in service: retraining, the promotion gate, serving and export."""
