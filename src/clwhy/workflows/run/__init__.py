"""The diagnosis of a whole program, for `clwhy run`. Its rules are in `host`."""
