"""What a model learned, as records, arrays and matplotlib figures."""
