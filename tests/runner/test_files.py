from conftest import encoded
from skinedge.drawn import lesion
from skinedge.files import walked
from skinedge.picture import load

CLEAN = lesion(1)


def test_walking_finds_pictures_only_and_survives_a_loop(tmp_path):
    (tmp_path / "sub").mkdir()
    pictures = ["B.JPG", "no extension", "really a jpeg.webp", "sub/родинка 1.png"]
    for name in [*pictures, "._B.JPG"]:
        (tmp_path / name).write_bytes(encoded(CLEAN))
    for name in [".DS_Store", "notes.txt"]:
        (tmp_path / name).write_text("text")
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    assert list(walked([tmp_path])) == [str(tmp_path / name) for name in pictures]
    assert all(
        (load(tmp_path / name, 224).pixels == load(encoded(CLEAN), 224).pixels).all() for name in pictures
    )


def test_walking_skips_thumbnails_and_tells_of_other_files(tmp_path):
    for name in ["a.jpg", "@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg", "$RECYCLE.BIN/b.jpg", "#recycle/c.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(encoded(CLEAN))
    for name in ["Thumbs.db", "notes.txt"]:
        (tmp_path / name).write_text("text")
    skipped = []
    assert list(walked([tmp_path], skipped.append)) == [str(tmp_path / "a.jpg")]
    assert skipped == [str(tmp_path / "notes.txt")]
