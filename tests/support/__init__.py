"""What the end-to-end tests are made of: the binary, its inputs, and independent readers."""
