"""Changes to a pod template. Nothing here touches or makes another object."""
