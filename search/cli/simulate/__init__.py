"""The `simulate` command: what it replays, and how it compares policies."""
