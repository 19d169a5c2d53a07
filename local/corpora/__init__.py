"""Each module turns one corpus layout into Kaldi data dirs."""
