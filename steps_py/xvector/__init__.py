"""Kaldi's x-vector baseline: the network of egs/sre16/v2, trained on languages by nnet3."""
