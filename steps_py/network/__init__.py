"""The network tokenizer: filterbanks, the model, its training and its augmentation."""
