"""YAML edited in place: every byte that an edit does not concern stays as the user wrote it.

A load-and-dump round trip would reflow the file, and would change every alias of what it edits.
"""
