"""The engines that take any contract: the oracle, the explorer and the prover."""
