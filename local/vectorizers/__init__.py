"""Vectorizers: from what a tokenizer gives to a row for each utterance."""
