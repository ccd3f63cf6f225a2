"""What a name means: a task, a recipe or a config file, alike at every entry point."""
