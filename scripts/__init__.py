"""Set-up for development: gets programs from Debian's and conda-forge's packages. Standard library only."""
