"""The parts of the main widget. Each shows state, and reports what the user did."""
