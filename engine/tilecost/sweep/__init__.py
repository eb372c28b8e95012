"""Lines inputs up by dimension name, then chunks, jits, searches, ranks and labels. It knows no model."""
