import os

# A pool of threads in every forked rank would only slow the tests.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
# Many jobs here fail on purpose.
os.environ["HOCKET_RECORDS"] = "off"
