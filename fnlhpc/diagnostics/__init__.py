"""Whether a map resembles the simulations, and how contaminants shift an estimate."""
