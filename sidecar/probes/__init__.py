"""Everything that asks the outside world a question. Probes report; they never decide."""
