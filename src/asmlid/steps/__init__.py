"""The steps: each makes one stamped output from the inputs that it is given."""
