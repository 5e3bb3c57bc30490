"""Polygon overlap in 160-bit fixed point: slow, and exact far beyond any float."""

from fractions import Fraction

BITS = 160
ONE = 1 << BITS


def fixed(value):
    numerator, denominator = float(value).as_integer_ratio()
    return numerator * ONE // denominator


def _arctan_of_inverse(n):
    return sum((-1) ** k * ONE // ((2 * k + 1) * n ** (2 * k + 1)) for k in range(BITS // 4))


PI = 16 * _arctan_of_inverse(5) - 4 * _arctan_of_inverse(239)


def cos_sin(degrees):
    quarters, rest = divmod(fixed(degrees), 90 * ONE)
    x, term, parts = rest * PI // (180 * ONE), ONE, [0, 0, 0, 0]
    for power in range(1, 40):
        parts[(power - 1 + quarters) % 4] += term
        term = (term * x >> BITS) // power
    return parts[0] - parts[2], parts[1] - parts[3]


def corners(box):
    """Of (cx, cy, w, h, clockwise degrees), or of a quad."""
    if len(box) == 8:
        points = [(fixed(x), fixed(y)) for x, y in zip(box[::2], box[1::2], strict=True)]
        return points if twice_area(points) > 0 else points[::-1]
    x, y, w, h = map(fixed, box[:4])
    if w <= 0 or h <= 0:
        return []
    cos, sin = cos_sin(box[4])
    offsets = [(-w, -h), (w, -h), (w, h), (-w, h)]
    return [
        (x + (dx * cos - dy * sin >> BITS + 1), y + (dx * sin + dy * cos >> BITS + 1))
        for dx, dy in offsets
    ]


def edges(points):
    return zip(points, points[1:] + points[:1], strict=True)


def twice_area(points):
    return sum(p[0] * q[1] - q[0] * p[1] for p, q in edges(points))


def clip(subject, convex):
    for (ax, ay), (bx, by) in edges(convex):
        sides = [(bx - ax) * (y - ay) - (by - ay) * (x - ax) for x, y in subject]
        inside = []
        for (p, s), (q, t) in edges(list(zip(subject, sides, strict=True))):
            if s >= 0:
                inside.append(p)
            if (s < 0) != (t < 0):
                inside.append(tuple(u + (v - u) * s // (s - t) for u, v in zip(p, q, strict=True)))
        subject = inside
    return subject


def areas(a, b):
    """The intersection and the two areas. `b` must be convex."""
    a, b = corners(a), corners(b)
    common = twice_area(clip(a, b)) if twice_area(a) and twice_area(b) else 0
    return [Fraction(value, 2 * ONE * ONE) for value in (common, twice_area(a), twice_area(b))]


def iou(a, b):
    common, area_a, area_b = areas(a, b)
    return float(common / (area_a + area_b - common)) if common > 1e-35 else 0.0
