"""The parts of the upgrade jobs that do I/O. None of them is a job by itself."""
