"""One module for each suite, with a function `run`. BY_DEFAULT = False makes it opt-in."""
