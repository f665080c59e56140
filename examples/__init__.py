"""Examples of project files, and the code of `make demo`."""
