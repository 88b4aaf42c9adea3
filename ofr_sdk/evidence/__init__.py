"""What a person is shown of a finished job. The review page and the report both draw on it."""
