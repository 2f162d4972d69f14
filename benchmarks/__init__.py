"""Speed and memory, each as a ratio to a peer or a floor. See docs/results.md."""
