"""Run with: hocket run -n 3 python examples/allreduce.py"""

import hocket
import numpy

with hocket.init() as comm:
    values = numpy.array([1, comm.rank], dtype=numpy.float32)
    comm.allreduce(values)
    print(f"rank {comm.rank}: {values[0]:g} ranks, whose numbers add up to {values[1]:g}")
