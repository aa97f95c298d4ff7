"""The versions in a serving folder. Nothing here loads TensorFlow."""
