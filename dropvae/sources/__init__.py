"""One reader a layout, behind one protocol."""
