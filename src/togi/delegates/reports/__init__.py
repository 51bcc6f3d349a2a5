"""What a configuration asks to be told: where each node runs, and how right and how fast each subgraph is."""
