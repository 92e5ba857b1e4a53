"""Who is missing and why, from what one pod has seen. It never affects a verdict."""
