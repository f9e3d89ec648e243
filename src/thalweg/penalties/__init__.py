"""The penalties, one file each. One protocol serves the solvers, the proof and general problems."""
