"""From a user's folder or zip to a checked dataset, and back to any label format."""
