"""The `togi` command."""
