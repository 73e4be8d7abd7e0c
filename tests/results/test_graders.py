"""The report of two graders' agreement."""

import ordstat
from tests.support import assert_close, flat


def test_a_gap_in_a_scale_of_whole_numbers_is_pointed_out():
    a, b = [1, 2, 2, 5, 5, 1] * 5, [1, 2, 5, 2, 5, 2] * 5
    text = flat(ordstat.agreement(a, b))
    assert "Neither grader used 3 or 4, so the ranks on either side count as" in text
    assert "pass levels=[1, 2, 3, 4, 5]." in text
    whole = ordstat.agreement(a, b, levels=[1, 2, 3, 4, 5])
    assert_close(whole.to_frame().estimate[1], 2 / 3)
    assert not whole.notes


def test_an_evenly_spaced_scale_has_no_gap():
    assert not ordstat.agreement([0, 10, 20, 20], [0, 10, 10, 20]).notes
