"""Training on several machines, with the tables split over parameter servers.

One worker leads: it runs the training loop, and orders a round of steps at a time. For each step
every worker sends the gradients of its share of the batch, and the servers apply their mean.
"""
