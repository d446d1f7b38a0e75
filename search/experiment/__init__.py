"""From YAML to a plan, in which every mistake has been found."""
