"""From batches to files that appear whole or not at all."""
