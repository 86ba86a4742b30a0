"""Two devices, of which each thread has a current one. A new thread starts on device 0."""

import threading

COUNT = 2


class _Thread(threading.local):
    def __init__(self):
        self.devices = [0]  # the current one last


_thread = _Thread()


def get_device_id():
    return _thread.devices[-1]


class Device:
    """Like CuPy's, it can be compared but not hashed."""

    mem_info = (2**30, 2**31)  # free and total bytes

    def __init__(self, device=None):
        self.id = get_device_id() if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        _thread.devices.append(self.id)
        return self

    def __exit__(self, *error):
        _thread.devices.pop()
