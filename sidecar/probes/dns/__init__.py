"""Name resolution as a pod does it, without planting cached misses."""
