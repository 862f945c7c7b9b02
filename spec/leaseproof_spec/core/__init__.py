"""What all contracts are made of, and the oracle that holds a trace or a history against one."""
