"""Carrying out many jobs: here, in workers or on Slurm."""
