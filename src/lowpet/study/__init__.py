"""A study: its config, its scans and the jobs that follow from them."""
