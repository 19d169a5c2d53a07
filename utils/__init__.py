"""Data dirs, audio, archives, configuration, the Kaldi runner, jobs, stamps and errors."""
