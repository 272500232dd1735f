"""Every way in which a plan can change.

A move is a pure function of a plan. It returns the next plan, with the event that says why if the
log should have one. A person's move assumes that `permissions.allowed` has been consulted.
"""
