"""Text files and folders, as people and their tools save them."""
