"""The events table on an S3 server, with a delay on each request."""
