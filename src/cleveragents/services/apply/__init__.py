"""Apply and Revert: one journalled operation, over several kinds of target."""
