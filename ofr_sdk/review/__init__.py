"""The review page: a local server on which a person checks, corrects and approves a job."""
