"""What several notebooks share. The experiments are in the notebooks."""
