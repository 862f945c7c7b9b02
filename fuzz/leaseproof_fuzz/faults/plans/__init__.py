"""For each kind of fault, the cases that try it at every site. The most telling come first."""
