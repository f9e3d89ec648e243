"""A data matrix in any storage, as blocks of rows. It knows no loss and no target."""
