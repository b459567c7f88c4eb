"""The `devices` command."""

from streamemo.text import printable


def devices() -> None:
    """List the microphones that `listen mic:NAME` can use.

    Example: streamemo devices
    """
    from streamemo.sources.microphone import list_devices

    for device in list_devices():
        default = "  (default)" * device.is_default
        print(f"mic:{device.index:<3} {printable(device.name)}, {device.sample_rate} Hz{default}")
