"""From audio to unit strings, posteriors and i-vectors."""
