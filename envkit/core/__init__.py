"""What every layer stands on: the bases, the generic layer, walking a stack, and snapshots."""
