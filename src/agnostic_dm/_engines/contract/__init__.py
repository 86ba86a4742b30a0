"""What every engine must do: a protocol for each family, and the types that it speaks of."""
