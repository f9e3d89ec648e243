"""The stages that a plan is made of, one file each."""
