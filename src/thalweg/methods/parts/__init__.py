"""What methods are made of: line searches, memories and settings."""
