"""Making datasets: the plans, workers and jobs that turn objects, trials or recordings into shards."""
