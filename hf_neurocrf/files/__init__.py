"""Opening, decoding and writing files, and counting what is wrong in them. It knows nothing of labels."""
