"""Private. Shards, Slurm, the results branch, GitHub and webhooks."""
