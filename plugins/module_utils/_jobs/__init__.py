"""One file for each job that a module offers: read, decide, write, and return a result."""
