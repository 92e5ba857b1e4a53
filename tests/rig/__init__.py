"""Real things for tests to run against: a DNS server, sidecar processes, misbehaving peers."""
