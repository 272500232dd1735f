"""Git and files: private copies of a checkout, and landing changes in the real one."""
