"""Stand-ins for two common wait scripts, with their flags, variables and exit codes."""
