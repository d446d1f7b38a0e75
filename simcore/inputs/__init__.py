"""What users give us: errors, typed settings, dates, durations, files, and the bounds on them."""
