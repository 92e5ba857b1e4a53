"""HTTP: the routes, the metrics, the page, and the limits on callers. All of it only reads."""
