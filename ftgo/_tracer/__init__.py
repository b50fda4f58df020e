"""The bytecode tracer, which makes waits light.

A function that waits is given a *twin*: the same code as a generator, which yields where the function would
block. A goroutine whose whole stack is twins parks without a thread. Twins are only an optimisation: a function
without one waits on its thread, and gives the same results.

- sites.py finds the calls, loops and `with` blocks of a code object.
- guess.py says which functions are worth a twin before any has been seen to wait.
- rewrite.py makes a twin.
- twins.py decides when, and learns from bound waits.
"""
