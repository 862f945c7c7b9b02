"""What a run found, and how it is shown.

The modules here hold each kind of report as data, and give its JSON. For people, `documents/` turns a report into the
blocks of `document.py`, and `render/` lays those out as text or as a web page.
"""
