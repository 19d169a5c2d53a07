"""From audio to scores with a trained system. The recipe trains with the same pieces."""
