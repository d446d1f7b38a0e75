"""A site's configuration: as Slurm writes it, as a policy changes it, and as numbers."""
