"""Training on, predicting and scoring whole folders of files, here or on a cluster."""
