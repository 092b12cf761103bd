"""From what a user names to the list of files to read."""
