"""What nodes and clusters are told: one model of a node, and its readers and writers."""
