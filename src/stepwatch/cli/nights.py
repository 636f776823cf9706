"""The command that runs unattended."""
