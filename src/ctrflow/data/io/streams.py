"""Open a file as decompressed bytes, as lines of text, or as chunks of complete lines."""

import codecs
import io
import lzma
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import repeat, takewhile
from pathlib import Path

import pyarrow as pa

from ctrflow.concurrency import map_in_threads
from ctrflow.errors import InputError

COMPRESSIONS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".lz4": "lz4",
    ".xz": "xz",
}
MAX_LINE_LENGTH = 1 << 20
MAX_RECORD_BYTES = 4 * MAX_LINE_LENGTH
FIRST_CHUNK_BYTES = 256 << 10
"""Small, because validating a file reads only its first chunk."""


class LineTooLongError(Exception):
    """A line exceeds MAX_RECORD_BYTES. The caller knows its line number."""


def get_compression(path: Path) -> str | None:
    return COMPRESSIONS.get(path.suffix.lower())


@contextmanager
def explain_read_errors(path: Path) -> Iterator[None]:
    """Convert an I/O, decompression or decoding error into an InputError that names `path`."""
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "").upper() or "valid"
        raise InputError(
            f"{path}: not {encoding} text; set data.encoding or --encoding, or if the file is "
            "compressed, add the extension .gz, .bz2, .xz, .zst or .lz4"
        ) from error
    except (OSError, EOFError, lzma.LZMAError, pa.ArrowException) as error:
        raise InputError(f"{path}: cannot be read: {' '.join(str(error).split())}") from error


@contextmanager
def open_bytes(path: Path) -> Iterator[pa.NativeFile]:
    """Open `path`, decompressed according to its extension."""
    compression = get_compression(path)
    with explain_read_errors(path):
        if compression == "xz":  # Arrow has no xz codec.
            stream = pa.PythonFile(lzma.open(path), "r")  # noqa: SIM115
        else:
            stream = pa.input_stream(path, compression)
        with stream:
            yield stream


def create_compressed_file(path: Path) -> pa.NativeFile:
    """Open `path` for writing, compressed according to its extension."""
    if (compression := get_compression(path)) == "xz":
        return pa.PythonFile(lzma.open(path, "wb"), "w")
    return pa.output_stream(path, compression)


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    with open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, encoding)
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH), ""), start=1):
            if len(line) == MAX_LINE_LENGTH:
                raise create_line_length_error(path, number)
            yield line.removeprefix("\ufeff")


def create_line_length_error(path: Path, line_number: int) -> InputError:
    limit = f"{MAX_LINE_LENGTH:,} characters"
    return InputError(f"{path}, line {line_number}: the line exceeds the limit of {limit}")


def read_line_chunks(path: Path, encoding: str, chunk_bytes: int) -> Iterator[bytes]:
    """Yield UTF-8 chunks that each end in a line break. One thread reads and decompresses ahead."""
    with open_bytes(path) as stream, closing(_read_blocks(stream, chunk_bytes)) as blocks:
        if codecs.lookup(encoding).name == "utf-8":
            yield from _align_to_lines(blocks)
        else:
            yield from _align_to_lines(map(str.encode, codecs.iterdecode(blocks, encoding)))


def _read_blocks(stream: pa.NativeFile, block_bytes: int) -> Generator[bytes]:
    yield stream.read(min(FIRST_CHUNK_BYTES, block_bytes))
    yield from takewhile(bool, map_in_threads(stream.read, repeat(block_bytes), thread_count=1))


def _align_to_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    remainder = b""
    for index, block in enumerate(blocks):
        if index == 0:
            block = block.removeprefix(codecs.BOM_UTF8)
        # A final CR may be the first half of a CRLF.
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if end:
            yield remainder + memoryview(block)[:end]
            remainder = b""
        remainder += block[end:]
        if len(remainder) > MAX_RECORD_BYTES:
            raise LineTooLongError
    if remainder:
        yield remainder + b"\n"
