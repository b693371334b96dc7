"""From the images of a DIGIT-like sensor to contacts."""
