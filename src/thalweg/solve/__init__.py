"""The one loop that runs every method, and the choice behind `method="auto"`."""
