"""Apply and Revert, to files, a commit, a branch or a remote."""
