"""Arguments, job files, progress and exit status. Nothing here knows of algorithms, and nothing heavy is imported early."""
