"""The job table, its transforms and its generators."""
