"""The faults that diagnosis knows, by topic. Each rule is declared next to the check that raises it."""
