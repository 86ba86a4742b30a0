"""What every engine must do: a protocol for each family, with its types and shared formulas."""
