"""Views, wording and next steps, shared by the command line, the server and the workers."""
