"""End-to-end tests of structs, maps and lists."""
