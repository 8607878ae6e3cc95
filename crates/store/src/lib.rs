//! Queue indexes, offsets, timers and checkpoints on the Leveret log.
