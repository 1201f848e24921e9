"""What opens the things that earlier releases stored. No other code knows their forms.

formats   upgrades an older manifest
modules   stands in for the private modules that the pickles of release 0.1 name
pickles   makes today's state of what those pickles hold
"""
