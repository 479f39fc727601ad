"""The one path from a batch of queries to ranked candidates, which all three pipelines share."""
