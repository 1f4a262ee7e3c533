"""Which passes a study needs, where each is stored, and making what is missing."""
