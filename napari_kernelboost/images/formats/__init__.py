"""One module for each kind of image file. They report what is stored, and judge nothing."""
