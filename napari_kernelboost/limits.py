"""The largest input that is accepted. Anything past these is refused before work starts."""

MAX_CLASSES = 64
MAX_CHANNELS = 64
MAX_CONTEXT_STAGES = 8
MAX_TREES = 20_000
MIN_STRUCTURE_SCALE = 0.5
MAX_STRUCTURE_SCALE = 8.0
