"""The project file, sysext.yaml."""
