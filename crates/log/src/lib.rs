//! A synced, checksummed log with group commit.
