import shutil

import numpy as np
import pytest
from PIL import Image

import keras_gibbs as kg
from helpers import ROOT, cli
from keras_gibbs.networks.archive import load_model
from keras_gibbs.networks.exposure import input_hashes
from keras_gibbs_core.samples.seen import Seen

RELEASED = ROOT / "saved_models" / "photos_v2"
RAMP = np.arange(24, dtype="uint8").reshape(4, 6) * 10


def save(path, pixels=RAMP, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def test_subfolders_are_classes_and_clutter_is_left_out(tmp_path):
    for name in ("10", "2"):
        for row in range(5):
            save(tmp_path / name / f"{row}.PNG", RAMP + int(name))
    save(tmp_path / ".ipynb_checkpoints" / "0.png")
    (tmp_path / "2" / "._0.png").write_text("a fork that macOS wrote")
    (tmp_path / "2" / "Thumbs.db").write_text("")
    data = kg.datasets.load(tmp_path)
    assert data.class_names == ("2", "10")
    assert (data.x_train.shape, data.x_test.shape) == ((8, 4, 6), (2, 4, 6))
    offsets = np.array([2, 10])[data.y_train]
    np.testing.assert_allclose(data.x_train * 255, RAMP + offsets[:, None, None], rtol=1e-6)
    assert "Left out 1 file" in repr(data)


def test_train_and_test_subfolders_are_the_split_and_match_classes_by_name(tmp_path):
    for path in ("train/cat/a.png", "train/dog/a.png", "Val/dog/b.png"):
        save(tmp_path / path)
    data = kg.datasets.load(tmp_path)
    assert (data.class_names, data.y_train.tolist(), data.y_test.tolist()) == (
        ("cat", "dog"),
        [0, 1],
        [1],
    )
    assert kg.datasets.load(tmp_path, class_names=["dog", "cat"]).y_test.tolist() == [0]


def test_images_are_read_as_a_viewer_shows_them(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 3  # the camera was upside down
    save(tmp_path / "a" / "turned.png", RAMP[::-1, ::-1], exif=turned)
    save(tmp_path / "b" / "clear.png", np.zeros((9, 9, 4), "uint8"))
    data = kg.datasets.load(tmp_path, test_size=0, image_size=(4, 6))
    np.testing.assert_allclose(data.x_train[0] * 255, np.dstack([RAMP] * 3), rtol=1e-6)
    assert (data.x_train[1] == 1).all()
    assert kg.datasets.load(tmp_path, test_size=0).x_train.shape == (2, 64, 64, 3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:50]), "b.png is damaged"),
        (lambda path: path.write_text("<html>"), "b.png is damaged, or is not an image"),
        (lambda path: save(path, RAMP.astype("uint16")), "b.png has more than 8 bits"),
    ],
)
def test_an_image_that_cannot_be_read_is_named(tmp_path, spoil, message):
    save(tmp_path / "a" / "a.png")
    save(tmp_path / "b" / "b.png")
    spoil(tmp_path / "b" / "b.png")
    with pytest.raises(ValueError, match=message):
        kg.datasets.load(tmp_path)


def test_only_large_jpeg_files_are_drafted_and_they_hardly_change(tmp_path):
    photo = np.asarray(Image.fromarray(RAMP).resize((600, 400)))
    turned = Image.Exif()
    turned[0x0112] = 6  # the camera was on its side
    save(tmp_path / "a" / "large.jpg", photo, exif=turned)
    save(tmp_path / "b" / "large.png", photo)
    save(tmp_path / "b" / "small.jpg", photo[:60, :90])
    drafted, whole = (
        kg.datasets.load(tmp_path, test_size=0, image_size=16, draft=draft)
        for draft in (True, False)
    )
    assert "Decoded 1 large JPEG" in repr(drafted)
    assert "Decoded" not in repr(whole)
    np.testing.assert_allclose(drafted.x_train[0], whole.x_train[0], atol=2.5 / 255)
    np.testing.assert_array_equal(drafted.x_train[1:], whole.x_train[1:])


def test_a_released_certificate_of_photos_verifies_on_them_decoded_in_full():
    certificate, photos = RELEASED / "in_python", RELEASED / "photos"
    cli("verify", certificate, photos)
    whole = kg.datasets.load(photos, image_size=4, draft=False)
    kg.verify(certificate, whole.x_test, whole.y_test)
    drafted = kg.datasets.load(photos, image_size=4)
    with pytest.raises(kg.VerificationError, match="draft=False"):
        kg.verify(certificate, drafted.x_test, drafted.y_test)


def test_a_released_model_knows_its_photos_and_a_new_certificate_says_how_it_read_them(tmp_path):
    model = RELEASED / "in_python" / "model.keras"
    command = ["certify", "--class", "dark", "--class", "light", "--out", tmp_path / "certificate"]
    refused = cli(*command, model, RELEASED / "photos", status=2)
    assert "fitted on" in refused.stderr

    for number, path in enumerate(sorted((RELEASED / "photos").glob("*/*0.jpg"))):
        turned = np.rot90(Image.open(path))
        save(tmp_path / "new" / ("dark", "light")[number % 2] / path.name, turned)
    load_model(model).save(tmp_path / "again.keras")
    cli(*command, tmp_path / "again.keras", tmp_path / "new")
    assert not kg.load_certificate(tmp_path / "certificate").record.rows.source.options.draft


@pytest.mark.parametrize(("saved", "side"), [("in_python", 4), ("run", None)])
def test_a_released_model_refuses_drafts_in_which_it_cannot_know_its_photos(saved, side):
    model = kg.load_certificate(RELEASED / saved).model
    for draft, said in [(True, "draft=False"), (False, "was fitted on these rows")]:
        data = kg.datasets.load(RELEASED / "photos", image_size=side, draft=draft)
        with pytest.raises(kg.SeenDataError, match=said):
            kg.certify_holdout(model, data.x_train, data.y_train)


@pytest.mark.parametrize(("draft", "side"), [(True, 5), (False, 6)])
def test_photos_are_known_however_they_are_decoded(draft, side):
    def hashes(draft):
        data = kg.datasets.load(RELEASED / "photos", image_size=side, draft=draft)
        return input_hashes(data.x_train), input_hashes(data.x_test)

    trained, _ = hashes(draft)
    seen = Seen.from_arrays(Seen.of(trained).arrays("fitted"), "fitted")
    again, held_out = hashes(not draft)
    assert not np.array_equal(again, trained)
    assert seen.overlaps(again)
    assert not seen.overlaps(held_out)


def test_a_released_run_and_sweep_on_photos_go_on_with_the_same_data(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "copy"))
    cli("train", "photos", "--out", "run", "--hidden", "1", "--epochs", "1")
    study = {"name": "photos", "dataset": "photos", "reading": {"image_size": 4}, "seeds": [0]}
    settings = {"hidden": [2], "epochs": 1}
    kg.sweep({"study": [study | {"settings": settings}]}, out="sweep", workers=1)
    assert len(list((tmp_path / "copy" / "sweep" / "runs").iterdir())) == 1


def test_a_convolutional_sweep_learns_from_a_folder(tmp_path):
    for row in range(10):
        save(tmp_path / "images" / "dark" / f"{row}.jpg", np.full((9 + row, 9, 3), row, "uint8"))
        save(tmp_path / "images" / "light" / f"{row}.png", np.full((9, 9), 250 - row, "uint8"))
    settings = {"convolutions": [4], "hidden": [], "epochs": 30, "log_every": 30}
    study = {"name": "mine", "dataset": tmp_path / "images", "reading": {"image_size": 6}}
    results = kg.sweep({"study": [study | {"settings": settings}]}, out=tmp_path / "out", workers=1)
    assert results.runs["test_error"].tolist() == [0]


def test_a_patients_id_inside_the_file_names_ties_their_images(tmp_path):
    generator = np.random.default_rng(0)
    for patient in range(60):
        look = generator.integers(50, 200, (6, 6))
        for view in range(5):
            pixels = (look + generator.integers(-45, 45, (6, 6))).astype("uint8")
            save(tmp_path / str(patient % 2) / f"view{view}_patient{patient}.png", pixels)
    with pytest.raises(kg.PremiseError, match="one piece of 'file name'"):
        kg.datasets.load(tmp_path)


def test_no_image_is_passed_over(tmp_path):
    for path in ("pets/cat/a.png", "pets/dog/a.png", "night/a.png"):
        save(tmp_path / path)
    save(tmp_path / "pets/dog/b.jfif", format="JPEG")
    (tmp_path / "pets/cat/night").symlink_to(tmp_path / "night")
    assert len(kg.datasets.load(tmp_path / "pets", test_size=0).y_train) == 4
    (tmp_path / "pets/dog/c.heic").write_text("another format")
    with pytest.raises(ValueError, match=r"c\.heic is damaged, or is not an image"):
        kg.datasets.load(tmp_path / "pets")
