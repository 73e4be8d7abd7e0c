"""Survey designs: how the rows were sampled, and so how far a weighted sum may err."""
