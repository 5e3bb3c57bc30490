"""Random damage to the text of a file, for fuzzing."""

import re

WORDS = [
    *("", " ", "\n", "\t", '"', "'", ",", ";", "#", "=", "%", "/", "..", "[", "]", "{", "}", "\\"),
    *("0", "-1", "007", "1,5", "1e999", "-1e308", "1e-320", "nan", "9" * 19, "9" * 400, "9" * 5000),
    *("null", "true", "[]", "{}", "[[1]]", '[1, "a"]', '""', '"\\ud800"', '"\\u0000"', '"\\n"'),
    *('"a\\rb"', '"#"', '" "', '"Score"', '"x1"', '"class"'),
    *("é", "\ufeff", "\u2028", "²", "٣", "box", "bbox", "pose", "label", "image_id", "angle"),
    *("image_shape", "box_format", "rotated", "row.x", "image.x", "x.json", "__record__", "space"),
]  # fmt: skip


def damaged(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        tokens = list(re.finditer(rb'[\w.+-]+|"[^"]*"|\[[^][]*\]|.', data, re.DOTALL))
        if not tokens:
            break
        start, end = rng.choice(tokens).span()
        word = rng.choice(WORDS).encode()
        data = rng.choice(
            [
                *[data[:start] + word + data[end:]] * 4,
                data[:start] + word + data[start:],
                data.replace(data[start:end], word) if len(word) < 99 else data,
                data[:start] + rng.choice(tokens)[0] + data[end:],
                data[:start] + rng.randbytes(1) + data[start + 1 :],
                data[:start] + data[rng.choice(tokens).start() :],
            ]
        )
    return data
