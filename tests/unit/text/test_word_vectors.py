import numpy as np
import pyarrow as pa
import pytest

from ctrflow.errors import InputError
from ctrflow.text.word_vectors import read_vectors


@pytest.mark.parametrize("name", ["glove.txt", "fasttext.vec.gz", "word2vec.bin"])
def test_read_vectors_selects_lower_case_words_and_rejects_truncated_files(tmp_path, name):
    entries = {"The": [9, 9], "good": [3, 4], "new_york": [9, 9], "poor": [0, -5]}
    if name.endswith(".bin"):
        lines = [
            f"{word} ".encode() + np.float32(vector).tobytes() for word, vector in entries.items()
        ]
    else:
        lines = [f"{word} {x} {y}".encode() for word, (x, y) in entries.items()]
    header, body = b"" if name == "glove.txt" else b"4 2\n", b"\n".join(lines) + b"\n"
    with pa.output_stream(path := tmp_path / name) as file:
        file.write(header + body)
    words, vectors = read_vectors(path, max_count=10)
    assert (words.to_pylist(), vectors.tolist()) == (["good", "poor"], [[3, 4], [0, -5]])
    with pa.output_stream(path) as file:
        file.write(body[:-7] + b"x")
    with pytest.raises(InputError, match="each entry must be a word followed by"):
        read_vectors(path, max_count=10)
