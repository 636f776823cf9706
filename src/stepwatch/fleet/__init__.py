"""Private. Shards, merging, the results branch and Slurm."""
