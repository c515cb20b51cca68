"""Unroll-and-jam: runs several parts of a computation in lockstep, and shares what they share."""
