"""How `recognize` and `predict` score their predictions."""
