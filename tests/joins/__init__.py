"""Which keys are equal, which of several rows is joined, and what a reference query sees."""
