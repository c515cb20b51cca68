"""One thread calls OpenCL under a mutex. The other waits for that with the interpreter's lock."""

import ctypes
import sys
import threading

releasing, keeping = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])
releasing.prepare()
thread = threading.Thread(target=releasing.finish_under_lock)
thread.start()
while not ctypes.c_int.in_dll(releasing, "is_locked").value:
    pass
keeping.take_lock()
thread.join()
releasing.finish()  # HERE
print("done")
