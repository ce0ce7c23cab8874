"""Arguments, job files, progress and exit status. Anything heavy is imported late, so that --help is quick."""
