"""Results as files: the row formats, resuming, embeddings and the HTML report."""
