"""What has happened: the records of finished cells, and the table of runs that they make."""
