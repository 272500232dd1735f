"""What each ACP preset is started with: a home of the plan's own, filled from the person's."""
