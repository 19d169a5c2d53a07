"""GMM-HMMs in Kaldi's format: the one trainer, and the two decoders."""
