"""What every package needs: errors, names, files and spelling."""
