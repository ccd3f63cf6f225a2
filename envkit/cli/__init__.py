"""The `envkit` command."""
