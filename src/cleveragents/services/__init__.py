"""What the product does. The command line, the server and the workers all call these."""
