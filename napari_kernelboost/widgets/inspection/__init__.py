"""The panel that shows what a model learned."""
