"""What the mock layer has counted."""

import ctypes
import os


def counted(*names):
    layer = ctypes.CDLL(os.environ["VK_LAYER_PATH"] + "/mock.so")
    return [ctypes.c_long.in_dll(layer, name).value for name in names]
