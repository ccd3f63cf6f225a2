"""A batch of real environments, shared out inline, among processes, or among Ray actors."""
