"""How tasks are run: scheduling, the supervised child process, runners' options and progress."""
