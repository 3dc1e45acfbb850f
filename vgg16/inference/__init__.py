"""The one pipeline from images to answers, and the classifier that holds it."""
