"""What builds the manual's site: it runs the pages' code, shows the results, and generates the reference."""
