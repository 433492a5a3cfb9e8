"""What simulating, fitting and evaluating share: options become a config, and the work is done in an output folder."""
