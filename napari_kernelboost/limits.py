"""The largest input that is accepted. Anything past these is refused before work starts."""

MAX_CLASSES = 64
MAX_CHANNELS = 64
MAX_CONTEXT_STAGES = 8
MAX_TREES = 20_000
MIN_STRUCTURE_SCALE = 0.5
MAX_STRUCTURE_SCALE = 8.0
MAX_RESAMPLING = 16  # between the pixel sizes of an image and a model
MAX_PATCH_SIZE = 101
MAX_PATCH_VALUES = 50_000  # pixels times channels; a few thousand patches must fit in memory
