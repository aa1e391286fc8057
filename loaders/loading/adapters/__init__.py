"""What other frameworks need from a Loader."""
