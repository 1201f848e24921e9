"""What the user asked for: the parameters, and the recipe that they make once they are checked.

`parameters` and what it imports load neither NumPy nor Arrow, because the command line's help is made from it.
"""
