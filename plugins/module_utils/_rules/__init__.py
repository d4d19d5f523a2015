"""Every finding that the collection can report, and the checks that raise them. Pure."""
