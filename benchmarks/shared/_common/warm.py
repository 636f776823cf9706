"""Files drop out of the page cache within minutes, and the disk is not what is measured."""


def read_through(files):
    buffer = bytearray(1 << 20)
    for path in files:
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
