"""The fixed-size records of a ZIP archive, with their fields in PKWARE's order."""

from struct import Struct

LOCAL = Struct("<4sHHHIIIIHH")
"""Signature, version, flags, method, time, CRC, stored size, size, name and extra lengths."""
CENTRAL = Struct("<4sHHHHIIIIHHHHHII")
"""Signature, maker, LOCAL's fields, comment length, disk, two attributes, offset of the LOCAL."""
END = Struct("<4sHHHHIIH")
"""Signature, two disks, two member counts, the directory's size and offset, comment length."""
END64 = Struct("<4sQHHIIQQQQ")
"""Signature, size of the rest, maker, version, then END's fields, wider and without a comment."""
LOCATOR64 = Struct("<4sIQI")
"""Signature, disk, offset of the END64, disk count."""
EXTRA = Struct("<HH")
"""Tag and length of an extra field."""

LOCAL_SIGNATURE = b"PK\x03\x04"
CENTRAL_SIGNATURE = b"PK\x01\x02"
END_SIGNATURE = b"PK\x05\x06"
END64_SIGNATURE = b"PK\x06\x06"
LOCATOR64_SIGNATURE = b"PK\x06\x07"

STORED, DEFLATED = 0, 8
ENCRYPTED, UTF8_NAME = 0x1, 0x800
ZIP64_TAG = 1
SEE_ZIP64 = 0xFFFFFFFF
"""In a size or offset: the real value is in the ZIP64 extra field."""
