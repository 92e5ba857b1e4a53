"""The values that pass between sidecars, to and from the waiter, and into the state directory."""
