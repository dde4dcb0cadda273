"""The commands and pages that people use to look at a pipeline."""
