"""What is fitted to a net once it is trained: int8 graphs, a shortlist and a cache."""
