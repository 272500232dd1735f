"""Running a phase: who holds the plan, where its agent works, and what if its runner dies."""
