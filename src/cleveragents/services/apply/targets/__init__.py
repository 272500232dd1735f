"""The places that an Apply or a Revert writes to."""
