"""From corpora to data dirs, and from unit strings to scores and reports. Needs no Kaldi."""
