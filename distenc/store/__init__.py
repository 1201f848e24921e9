"""The scheduled job: a model's folder that takes batches, with retries, corrections and outputs that lose nothing.

model_store   the public class
runs          what a fit, an update and a scoring job share: check, read, publish the output, and save the model last
fits, updates, going_back   the rules of each
repeats       noticing a batch's rows under another id
inputs, destinations   where a run's rows come from and go to
reports       a run's figures
"""
