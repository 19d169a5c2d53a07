"""HMM tokenizers. They differ in where their first labels come from."""
