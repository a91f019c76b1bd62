"""What the stages share: their inputs, the Prefect server, workers and the console."""
