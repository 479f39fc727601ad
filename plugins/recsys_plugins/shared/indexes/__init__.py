"""Search structures that several plugins share."""
