"""One model of streams and memory, for torch and the HIP runtime alike.

Work is done at once, in the order of the calls. What a GPU could have done in another order is
worked out beside it, and the host is one more party to that.
"""
