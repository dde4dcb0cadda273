"""End-to-end tests of MySQL and MariaDB as sources."""
