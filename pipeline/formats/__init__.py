"""From files and archives to geometry, read in a child process."""
