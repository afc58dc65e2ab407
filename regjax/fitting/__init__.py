"""From a user's arrays to certified results: checking input, choosing the algorithm and reporting."""
