"""`tune`: the search for each key's half-life and smoothing.

grids        the half-lives and the smoothings that are tried
backtest     one pass over the frame, which brings some rows to the driver with the sums that each may see
splits       which of those rows a learner is fitted on, and which test it
candidates   each setting's loss on those rows, and the choice that follows from that alone
trials       the choice of a learner, which is fitted on the earlier of those rows and tested on the later
selections   a choice, and the encoder that it stands for
results      what the user gets
search       the function that takes these steps
"""
