"""What the stages hand on: sets of decoded audio, features and unit strings, and their shards."""
