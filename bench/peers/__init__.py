"""Programs that do Tenon's job with another tool. Each runs in a process of its own."""
