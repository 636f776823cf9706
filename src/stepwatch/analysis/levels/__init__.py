"""Give each row one value at every revision, from its pairs and, where it has none, its history."""
