import pytest

import ordstat


@pytest.fixture
def read(tmp_path):
    def reading(content, name="survey.csv", **options):
        (tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return ordstat.read(tmp_path / name, **options)

    return reading
