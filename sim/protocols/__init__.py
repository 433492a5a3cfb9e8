"""What the whiskers are made to meet: passive sweeps, bouts of whisking, and the trials of an experiment."""
