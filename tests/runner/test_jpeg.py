"""A whole JPEG is read with or without its end marker, and a cut-off one is refused with or without it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conftest import encoded
from skinedge.drawn import lesion
from skinedge.errors import PictureError
from skinedge.picture import load

END = b"\xff\xd9"
PHOTO = lesion(2, size=(301, 226))
FILES = {
    "baseline": encoded(PHOTO, quality=90),
    "optimized": encoded(PHOTO, quality=60, optimize=True, subsampling=0),
    "restart markers": encoded(PHOTO, quality=90, restart_marker_rows=1),
    "grey": encoded(PHOTO.convert("L"), quality=90),
    "cmyk": encoded(PHOTO.convert("CMYK"), quality=90),
    "progressive": encoded(PHOTO, quality=90, progressive=True),
}
SIZES = st.sampled_from([28, 112, 224])  # Decoded at an eighth, a half and the whole.


@given(
    st.integers(20, 100), st.booleans(), st.integers(0, 2), SIZES, st.sampled_from([b"", b"\xff", bytes(999)])
)
def test_a_whole_file_without_its_end_marker_gives_the_same_pixels(quality, progressive, restart, size, tail):
    file = encoded(PHOTO, quality=quality, progressive=progressive, restart_marker_rows=restart)
    assert np.array_equal(load(file.removesuffix(END) + tail, size).pixels, load(file, size).pixels)


@pytest.mark.parametrize("kind", FILES)
@given(share=st.floats(0.001, 0.99), tail=st.sampled_from([b"", END, bytes(50_000)]), size=SIZES)
def test_a_cut_off_file_is_refused(kind, share, tail, size):
    file = FILES[kind]
    # With an end marker, a progressive file that lacks only part of its last bits passes for whole.
    length = file.rfind(b"\xff\xda") if kind == "progressive" and tail == END else len(file)
    with pytest.raises(PictureError):
        load(file[: int(share * length)] + tail, size)


@pytest.mark.parametrize("tail", [b"", END])
@pytest.mark.parametrize(("kind", "marker"), [("restart markers", b"\xff\xd3"), ("progressive", b"\xff\xc4")])
def test_a_file_cut_just_before_a_marker_is_refused(kind, marker, tail):
    file = FILES[kind]
    with pytest.raises(PictureError, match="cut off"):
        load(file[: file.rindex(marker)] + tail, 224)
