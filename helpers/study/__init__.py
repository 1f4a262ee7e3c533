"""The `study` command: planning a study, checking it and running it."""
