"""What the harness lets the validation layer say."""

import subprocess
import sys

import harness

# Asks a device for a function of the instance, and then destroys the instance before the device.
MISUSE = """
import ctypes as c, struct
vk = c.CDLL("libvulkan.so.1")
instance, adapter, device, priority = c.c_void_p(), c.c_void_p(), c.c_void_p(), c.c_float(1)
vk.vkCreateInstance(struct.pack("i60x", 1), None, c.byref(instance))
vk.vkEnumeratePhysicalDevices(instance, c.byref(c.c_uint32(1)), c.byref(adapter))
queue = c.create_string_buffer(struct.pack("iPIIIP", 2, 0, 0, 0, 1, c.addressof(priority)))
info = struct.pack("iPIIP40x", 3, 0, 0, 1, c.addressof(queue))
vk.vkCreateDevice(adapter, info, None, c.byref(device))
vk.vkGetDeviceProcAddr(device, b"vkGetPhysicalDeviceVideoCapabilitiesKHR")
vk.vkDestroyInstance(instance, None)
"""


def test_only_one_warning_is_ignored():
    harness.require_conda("that warning")

    def messages(**changes):
        env = harness.environment(harness.DEFAULT) | changes
        env["VK_KHRONOS_VALIDATION_REPORT_FLAGS"] = "error,warn"
        done = subprocess.run([sys.executable, "-c", MISUSE], env=env, capture_output=True)
        return (done.stdout + done.stderr).decode()

    assert harness.DRIVERS_OWN_WARNING in messages(VK_LAYER_MESSAGE_ID_FILTER="")
    said = messages()
    assert harness.DRIVERS_OWN_WARNING not in said and harness.LAYER_MESSAGE.search(said)
