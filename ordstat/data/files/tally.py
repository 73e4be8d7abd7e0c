"""Counts of a text file's bytes, against which pandas' reading of it is checked."""

import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np

from ordstat.arrays import Bools
from ordstat.data.files.delimited import Delimited

THREADS = min(os.cpu_count() or 1, 4)
_BLOCK, _MOST_LINES_OF_FIELD, _QUOTE = 2**20, 1000, ord('"')


class Tally(NamedTuple):
    ends_row: Bools
    """For each line, whether it ends a row, as it does not inside a quoted field."""
    separators: int
    """Those outside quotation marks."""
    may_be_padded: bool
    """Whether a field may start with a space. Looking for one slows pandas by half."""
    blank_at_end: int = 0


def tally(text: Delimited) -> Tally:
    end, sep = ord("\r" if text.has_lone_returns else "\n"), ord(text.sep) % 256
    counting = list[Future[Tally]]()
    with text.source.open() as file, ThreadPoolExecutor(THREADS) as pool:
        for block in _blocks(file):
            counting.append(pool.submit(_counts, block, end, sep))
            if len(counting) > THREADS:  # so that few blocks are held at once
                counting[-THREADS - 1].result()
    ends_row, separators, padded, _ = zip(*map(Future.result, counting), strict=True)
    ends = block[len(block.rstrip(b"\0\r\n")) :].count(end)
    return Tally(
        np.concatenate([*ends_row, np.ones(int(not ends), bool)]),
        sum(separators),
        any(padded) or not text.sep.isascii(),
        max(ends - 1, 0),
    )


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    """Cut the file between rows."""
    while part := file.read(_BLOCK):
        parts, quotes = [part], np.count_nonzero(np.frombuffer(part, "B") == _QUOTE)
        for line in islice(file, _MOST_LINES_OF_FIELD):
            parts.append(line)
            if (quotes := quotes + line.count(_QUOTE)) % 2 == 0:
                break
        yield b"".join(parts)


def _counts(block: bytes, end: int, sep: int) -> Tally:
    codes = np.frombuffer(block, np.uint8)
    is_end, is_separator = codes == end, codes == sep
    ends_row = np.ones(np.count_nonzero(is_end), bool)
    is_unsure = block[0] == ord(" ") or 0 in block
    if _QUOTE in block:
        is_separator &= (is_outside := _even_so_far(is_quote := codes == _QUOTE))
        is_unsure |= not is_outside[-1]
        # A quotation mark that was never closed ends at the next one, in mid-field.
        if (is_end > is_outside).any():
            after = codes[1:][(is_quote & is_outside)[:-1]]
            if np.isin(after, [sep, *b'"\r\n']).all():
                ends_row = is_outside[is_end]
    is_padded = b" " in block and (is_end | is_separator)[:-1] & (codes[1:] == ord(" "))
    separators = int(np.count_nonzero(is_separator))
    return Tally(ends_row, separators, bool(is_unsure or np.any(is_padded)))


def _even_so_far(flags: Bools) -> Bools:
    """Return ``flags.cumsum() % 2 == 0``, worked out eight flags at a time."""
    odd = np.packbits(flags, bitorder="little")
    for factor in (2, 4, 16):
        odd ^= odd * factor
    odd[1:] ^= np.bitwise_xor.accumulate(odd[:-1] >> 7) * 255
    return np.unpackbits(~odd, count=len(flags), bitorder="little").view(bool)
