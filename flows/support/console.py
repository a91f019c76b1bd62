"""What a flow tells its user. Prefect's own console log is off, to keep the output calm."""

from prefect import get_run_logger


def say(text: str) -> None:
    """Print, and add to the flow run's log."""
    print(text, flush=True)
    get_run_logger().info(text)
