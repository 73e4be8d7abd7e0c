"""Counts of a text file's bytes, against which pandas' reading of it is checked."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ordstat.arrays import Bools
from ordstat.data.files.delimited import Delimited

THREADS = min(os.cpu_count() or 1, 4)
_BLOCK = 2**20


class Tally(NamedTuple):
    lines: int
    blank_at_end: int
    separators: int
    """Those outside quotation marks."""
    may_be_padded: bool
    """Whether a field may start with a space. Looking for one slows pandas by half."""


def tally(text: Delimited) -> Tally:
    end, sep = ord("\r" if text.has_lone_returns else "\n"), ord(text.sep) % 256
    counting = list[Future[tuple[int, int, bool]]]()
    with text.source.open() as file, ThreadPoolExecutor(THREADS) as pool:
        while block := file.read(_BLOCK) + file.readline():
            counting.append(pool.submit(_counts, last := block, end, sep))
            if len(counting) > THREADS:  # so that few blocks are held at once
                counting[-THREADS - 1].result()
    lines, separators, padded = map(
        sum, zip(*map(Future.result, counting), strict=True)
    )
    ends = last[len(last.rstrip(b"\0\r\n")) :].count(end)
    may_be_padded = padded > 0 or not text.sep.isascii()
    return Tally(lines + (not ends), max(ends - 1, 0), separators, may_be_padded)


def _counts(block: bytes, end: int, sep: int) -> tuple[int, int, bool]:
    codes = np.frombuffer(block, np.uint8)
    is_end, is_separator = codes == end, codes == sep
    is_unsure = block[0] == ord(" ") or 0 in block
    if b'"' in block:
        is_separator &= (is_outside := _even_so_far(codes == ord('"')))
        is_unsure |= not is_outside[-1]
    lines, separators = map(np.count_nonzero, (is_end, is_separator))
    is_padded = b" " in block and (is_end | is_separator)[:-1] & (codes[1:] == ord(" "))
    return int(lines), int(separators), bool(is_unsure or np.any(is_padded))


def _even_so_far(flags: Bools) -> Bools:
    """Return ``flags.cumsum() % 2 == 0``, worked out eight flags at a time."""
    odd = np.packbits(flags, bitorder="little")
    for factor in (2, 4, 16):
        odd ^= odd * factor
    odd[1:] ^= np.bitwise_xor.accumulate(odd[:-1] >> 7) * 255
    return np.unpackbits(~odd, count=len(flags), bitorder="little").view(bool)
