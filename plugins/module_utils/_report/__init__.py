"""The post-mortem report: what it says, and its HTML and Markdown forms. Pure."""
