"""Expecting a warning."""

import contextlib
import warnings


@contextlib.contextmanager
def warned(message):
    """Like `pytest.warns`, which would lose the filters that go by module, and so fail on PySpark's own warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", f".*{message}", UserWarning)
        yield
    assert caught, f"no warning says {message!r}"
