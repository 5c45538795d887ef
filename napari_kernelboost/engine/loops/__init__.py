"""The compiled inner loops. They allocate nothing, check nothing and hold no GIL."""
