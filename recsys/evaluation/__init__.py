"""How well a model answers labelled questions: figures, comparisons and the report."""
