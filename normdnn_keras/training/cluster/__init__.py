"""Training on several machines, with the tables split over parameter servers.

One worker leads: it runs the training loop, and orders a round of steps at a time. Within a round
the workers take their steps without waiting for each other.
"""
