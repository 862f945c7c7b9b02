"""Reports as one self-contained web page, with no script."""
