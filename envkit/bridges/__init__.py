"""Sources in and adapters out."""
