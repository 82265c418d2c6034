import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared_pictures import BOX_TOLERANCE, FRAMED, PHOTO, REFUSED, bordered
from skinedge.errors import PictureError
from skinedge.framing import content_box
from skinedge.picture import load

SMALL = PHOTO.reduce(3)


@pytest.mark.parametrize("name", FRAMED)
def test_borders_are_trimmed_and_skin_is_kept(name):
    file, box = FRAMED[name]
    assert load(file(), 224).box == pytest.approx(box, abs=BOX_TOLERANCE)


@pytest.mark.parametrize("name", REFUSED)
def test_a_broken_file_is_refused(name):
    file, code = REFUSED[name]
    with pytest.raises(PictureError) as refusal:
        load(file(), 224)
    assert refusal.value.code == code


@given(st.integers(0, 255), st.tuples(*[st.sampled_from([0, 6, 40, 150])] * 4))
def test_any_grey_border_on_any_sides_is_trimmed(level, border):
    framed = bordered((level,) * 3, border, SMALL)
    box = np.multiply(content_box(np.asarray(framed)), framed.size * 2)
    left, top = border[:2]
    assert box == pytest.approx([left, top, left + SMALL.width, top + SMALL.height], abs=2.5)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 2**32 - 1))
def test_the_box_of_any_pixels_is_never_empty(height, width, seed):
    levels = np.random.default_rng(seed).choice(np.uint8([0, 60, 255]), (height, width, 1), p=[0.1, 0.8, 0.1])
    left, top, right, bottom = content_box(levels.repeat(3, axis=2))
    assert 0 <= left < right <= 1
    assert 0 <= top < bottom <= 1


def test_a_border_is_trimmed_where_one_edge_of_the_photo_has_nearly_its_colour():
    photo = np.array(SMALL)
    photo[:12, ::2], photo[:12, 1::2] = 128 + 18, 128 - 18
    framed = np.pad(photo, ((50, 50), (50, 50), (0, 0)), constant_values=128)
    assert content_box(framed) == pytest.approx((1 / 6, 1 / 5, 5 / 6, 4 / 5), abs=BOX_TOLERANCE)
