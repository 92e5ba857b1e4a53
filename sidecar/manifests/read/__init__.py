"""What a manifest says: its workloads, their pods, and the objects around them."""
