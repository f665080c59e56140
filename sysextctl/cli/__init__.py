"""The command line: the only code that prints or exits. Its modules import nothing heavy at the top."""
